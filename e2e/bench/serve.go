package main

import (
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const eventStream = "EVENTS"

// fill stores the events and stops the host. It returns a time just after the last.
func (b *bench) fill(host *harness.Host, w workload) time.Time {
	b.Logf("%s: filling a stream", w.name)
	client := harness.Connect(b, host.NATS)
	defer host.Stop()
	defer client.NC.Close()
	client.CreateStream(jetstream.StreamConfig{Name: eventStream, Subjects: []string{"events"}})
	publishEvents(client, w.events(b.events))
	return client.Info(eventStream).State.LastTime.Add(time.Millisecond)
}

// drain runs the pipeline once. The id gives it its own sink and prefix, so that
// it finds nothing of an earlier run.
func (b *bench) drain(host *harness.Host, in *input, guarantee string, until time.Time, id string) time.Duration {
	host.Restart("--prefix", id, b.backlogFile(in, guarantee, until, id))
	return b.finishDrain(host, in, guarantee, id)
}

// backlogFile writes a pipeline that reads the stored events and then completes.
func (b *bench) backlogFile(in *input, guarantee string, until time.Time, id string) string {
	return harness.File(b, "pipeline.yaml", in.pipeline()+fmt.Sprintf(`sources:
  - stream: %s
    until: %s
sink:
  stream: RESULTS_%s
  subject: results.%[3]s.{key}
  guarantee: %s
`, eventStream, until.UTC().Format(time.RFC3339Nano), id, guarantee))
}

// finishDrain waits for that pipeline to complete, checks its results and stops the host. It returns how long the pipeline ran.
func (b *bench) finishDrain(host *harness.Host, in *input, guarantee, id string) time.Duration {
	sink := "RESULTS_" + id
	took := host.Await("pipeline complete", "pipeline", in.name).Time().Sub(host.Await("pipeline started", "pipeline", in.name).Time())

	client := harness.Connect(b, host.NATS)
	var got digest
	for _, m := range client.Await(sink, "results."+id+".*", in.want.results) {
		got.addJSON(b, m.Data)
	}
	in.check(b, "serve with "+guarantee, got)
	harness.Must(b, "delete the sink", client.JS.DeleteStream(b.Context(), sink))
	client.NC.Close()
	host.Stop()
	return took
}
