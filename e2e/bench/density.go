package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const (
	densePipelines = 5_000
	denseWindow    = 10 // seconds
	// denseSpell is the default time between checkpoints, so that a spell of load holds one of each pipeline.
	denseSpell = 30

	fleetPipelines = 10_000
	fleetPeriod    = 2  // seconds
	fleetSpell     = 90 // seconds

	uploadedPipelines = 500
	uploadedSpell     = 61 // seconds
)

// measureFleet runs very many pipelines on a host whose broker has a process of its own.
func measureFleet(b *bench) {
	server := harness.NATS(b)
	defer server.Kill()
	d := b.startFleet(fleetPipelines, stats, "--nats", server.URL())
	d.period = fleetPeriod
	busy := b.cores(d.host, func() { d.feed(fleetSpell) })
	d.check()
	work := fmt.Sprintf("%s `builtin:stats` pipelines, a record every %d s each: ", thousands(fleetPipelines), fleetPeriod)
	b.add(work+"peak memory", memory(d.host.Usage().Peak), "", figure{}).goal = "under 2,048 MiB"
	b.add(work+"CPU", busy, "", figure{})
	d.close()
}

// measureDensity runs thousands of small pipelines on one host with its embedded
// broker: under load, through a crash and a clean restart, and in silence.
func measureDensity(b *bench) {
	d := b.startFleet(densePipelines, stats)
	host := d.host
	d.feed(denseWindow)
	busy := b.cores(host, func() { d.feed(denseSpell) })
	peak := host.Usage().Peak
	host.Kill()
	crashed := d.restart()
	d.feed(denseWindow + 1)
	peak = max(peak, host.Usage().Peak)
	host.Stop()
	stopped := d.restart()
	d.check()
	time.Sleep(2 * denseSpell * time.Second) // for the last two checkpoints
	silent := b.cores(host, func() { time.Sleep(denseSpell * time.Second) })
	peak = max(peak, host.Usage().Peak)
	d.close()

	work := thousands(densePipelines) + " pipelines, "
	b.add(work+"a record a second each: peak memory, restarts included", memory(peak), "", figure{})
	b.add(work+"a record a second each: CPU", busy, "", figure{})
	b.add(work+"silent: CPU", silent, "", figure{})
	b.add(work+"all running again after `kill -9`", figure{crashed.Seconds(), "s"}, "", figure{})
	b.add(work+"all running again after a clean stop", figure{stopped.Seconds(), "s"}, "", figure{})
}

// measureUploaded runs pipelines whose plugin is not trusted to share an instance, with records that keep each one's alive.
func measureUploaded(b *bench) {
	d := b.startFleet(uploadedPipelines, b.goPlugin())
	d.feed(uploadedSpell)
	d.check()
	b.add(thousands(uploadedPipelines)+" active pipelines on an uploaded Go plugin: peak memory", memory(d.host.Usage().Peak), "", figure{})
	d.close()
}

// denseFleet is many pipelines that read one stream, each its own subject.
type denseFleet struct {
	*bench
	host      *harness.Host
	client    *harness.Client
	pipelines int
	period    int // the seconds between two records of a pipeline
	seconds   int // of records sent
}

func (b *bench) startFleet(pipelines int, plugin string, flags ...string) *denseFleet {
	specs := b.TempDir()
	for i := range pipelines {
		spec := fmt.Appendf(nil, `name: p%d
sources: [{stream: IN, subjects: [in.p%[1]d]}]
plugin: %s
window: {type: tumbling, size: %ds}
sink: {stream: OUT, subject: out.p%[1]d}
`, i, plugin, denseWindow)
		harness.Must(b, "write a pipeline", os.WriteFile(filepath.Join(specs, fmt.Sprintf("p%d.yaml", i)), spec, 0o600))
	}
	host := harness.Serve(b, flags...)
	d := &denseFleet{bench: b, host: host, client: harness.Connect(b, host.NATS), pipelines: pipelines, period: 1}
	d.client.CreateStream(jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.*"}})
	host.Stop()
	d.restart(append(flags, specs)...)
	return d
}

func (d *denseFleet) close() {
	d.client.NC.Close()
	d.host.Kill()
}

// restart returns the time from the start of the process until the last pipeline runs.
func (d *denseFleet) restart(args ...string) time.Duration {
	began := time.Now()
	d.host.Restart(args...)
	var last time.Time
	harness.Eventually(d, func() error {
		time.Sleep(time.Second)
		if started := len(d.host.Lines()); started < d.pipelines {
			return fmt.Errorf("at most %d pipelines have started", started)
		}
		var list struct {
			Pipelines []struct {
				Name, State, Cause string
				Since              time.Time
			}
		}
		reply, err := http.Get("http://" + d.host.Listen + "/v1/pipelines") //nolint:noctx // Eventually bounds it
		harness.Must(d, "list the pipelines", err)
		defer reply.Body.Close()
		harness.Must(d, "list the pipelines", json.NewDecoder(reply.Body).Decode(&list))
		for _, p := range list.Pipelines {
			if p.State != "running" {
				return fmt.Errorf("%s is %s: %s", p.Name, p.State, p.Cause)
			}
			if p.Since.After(last) {
				last = p.Since
			}
		}
		if len(list.Pipelines) != d.pipelines {
			return fmt.Errorf("there are %d pipelines", len(list.Pipelines))
		}
		return nil
	})
	d.Logf("%d pipelines running after %s, in %s", d.pipelines, last.Sub(began), memory(d.host.Usage().Resident))
	return last.Sub(began)
}

func denseValue(pipeline, second int) int { return (pipeline*31 + second*17) % 1000 }

// feed sends each pipeline a record in each period, spread evenly over it.
func (d *denseFleet) feed(seconds int) {
	const burst = 10
	began := time.Now()
	d.client.PublishAll(func(yield func(*nats.Msg) bool) {
		for n := range seconds / d.period * d.pipelines {
			if n%burst == 0 {
				time.Sleep(time.Until(began.Add(time.Duration(n*d.period) * time.Second / time.Duration(d.pipelines))))
			}
			pipeline, second := n%d.pipelines, d.seconds+n/d.pipelines*d.period
			record := event{id: n, ts: firstTime + 1000*int64(second) + 1, value: int64(denseValue(pipeline, second))}.json()
			if !yield(&nats.Msg{Subject: fmt.Sprint("in.p", pipeline), Data: record}) {
				return
			}
		}
	})
	d.seconds += seconds
}

// check fails unless every pipeline has sent each closed window once, in order and with the right values.
func (d *denseFleet) check() {
	windows, sent := (d.seconds-d.period)/denseWindow, make([]int, d.pipelines)
	for _, m := range d.client.Await("OUT", "out.*", windows*d.pipelines) {
		var pipeline int
		var got struct{ Value struct{ N, Total int } }
		_, err := fmt.Sscanf(m.Subject, "out.p%d", &pipeline)
		harness.Must(d, "read "+m.Subject, errors.Join(err, json.Unmarshal([]byte(m.Data), &got)))
		total := 0
		for second := 0; second < denseWindow; second += d.period {
			total += denseValue(pipeline, sent[pipeline]*denseWindow+second)
		}
		sent[pipeline]++
		if got.Value.N != denseWindow/d.period || got.Value.Total != total || sent[pipeline] > windows {
			d.Fatalf("result %d of p%d should have %d records and a total of %d: %s", sent[pipeline], pipeline, denseWindow/d.period,
				total, m.Data)
		}
	}
}
