package e2e

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

func TestARecordWithAHeaderThatCannotBeForwardedStopsNothing(t *testing.T) {
	t.Parallel()
	host := harness.Serve(t, countJob(t, "rejected: {subject: out.rejected}"))
	client := inputClient(t, host.NATS)
	// The Go client refuses to send such a name, and others do not.
	conn, err := net.Dial("tcp", strings.TrimPrefix(host.NATS, "nats://"))
	harness.Must(t, "connect", err)
	defer conn.Close()
	const header = "NATS/1.0\r\napp/version: 1\r\nKept: yes\r\n\r\n"
	fmt.Fprintf(conn, "CONNECT {\"headers\":true,\"verbose\":false}\r\nHPUB in.a %d %d\r\n%s?\r\nPING\r\n", len(header), len(header)+1, header)
	for lines := bufio.NewScanner(conn); lines.Scan() && lines.Text() != "PONG"; {
		continue
	}
	if m := client.Await("OUT", "out.rejected", 1)[0]; m.Data != "?" || m.Header.Get("Kept") != "yes" {
		t.Errorf("%+v", m)
	}
}

func TestTheHostsOwnMessagesInASourceAreNoRecords(t *testing.T) {
	t.Parallel()
	whole := harness.File(t, "whole.yaml", `name: whole
sources: [{stream: OUT}]
plugin: {ref: builtin:stats, config: {time: start, aggregates: {n: count}}}
window: {type: tumbling, size: 20s}
sink: {stream: WHOLE, subject: whole}
`)
	host := harness.Serve(t, countJob(t), whole)
	client := inputClient(t, host.NATS)
	for i := range 2 {
		client.Publish("in.a", eventsAt(40*i, 40*i+10, 40*i+20, 40*i+30)...)
		client.Await("WHOLE", "whole", 1+2*i)
		host.Restart()
	}
	newOperator(t, host, "whole").sees("status whole", "is running", "7 read = 7 aggregated")
}

func TestAPipelineSaysWhatKeepsItFromStarting(t *testing.T) {
	t.Parallel()
	job := func(name string, pairs ...string) string {
		return variant(t, countJob(t), append(pairs, "name: count", "name: "+name)...)
	}
	host := harness.Serve(t, "--labels", "zone=a",
		job("typo", "{stream: IN}", "{stream: IN, subjects: [typo.>]}", "out.count", "out.typo"),
		job("three", "stream: OUT", "stream: THREE, replicas: 3", "out.count", "three"),
		job("taken", "stream: OUT", "stream: TAKEN", "out.count", "elsewhere"),
		job("here", "window:", "placement: {zone: a}\nwindow:"),
		job("there", "window:", "placement: {zone: b}\nwindow:", "out.count", "out.there"),
	)
	client := harness.Connect(t, host.NATS)
	client.CreateStream(jetstream.StreamConfig{Name: "OTHER", Subjects: []string{"elsewhere.>"}})
	inputClient(t, host.NATS)
	o := newOperator(t, host, "")
	o.sees("status typo", "typo.> can match nothing")
	o.sees("status three", "need a cluster")
	o.sees("status taken", "stream OTHER already takes")
	o.sees("status here", "is running")
	o.sees("status there", "--labels", `"zone":"b"`)
}

func TestAChainedBackfillCompletesAndStaysPartial(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client := inputClient(t, server.URL())
	client.Publish("in.a", `{"k":"a"}`)
	until := client.Info("IN").TimeStamp.Format(time.RFC3339Nano)
	host := harness.Serve(t, "--nats", server.URL(), harness.File(t, "sum.yaml", sumOfCounts),
		variant(t, countJob(t), "{stream: IN}", "{stream: IN, until: "+until+"}", "time: t", "time: $arrival"))
	host.Await("pipeline complete", "pipeline", "sum")
	if got := client.Read("OUT", "out.sum"); len(got) != 1 || !resultOf(t, got[0].Data).Partial {
		t.Errorf("%+v", got)
	}
}

func TestAFullSinkCanBeEmptiedWhileItsPipelineIsPaused(t *testing.T) {
	t.Parallel()
	host := harness.Serve(t)
	client := inputClient(t, host.NATS)
	sink := exactSink()
	sink.MaxMsgs, sink.Discard = 20, jetstream.DiscardNew
	client.CreateStream(sink)
	o := newOperator(t, host, "count")
	o.does("apply --wait -f", countJob(t))
	client.Publish("in.a", eventsAt(1, 11)...)
	wantWindows(t, client, "[0,10)=1")
	for full := error(nil); full == nil; {
		_, full = client.JS.Publish(t.Context(), "out.filler", nil)
	}
	client.Publish("in.a", eventsAt(21)...)
	awaitWait(host, "maximum messages")

	o.does("pause count")
	stream, err := client.JS.Stream(t.Context(), "OUT")
	harness.Must(t, "find the sink", err)
	harness.Must(t, "empty the sink", stream.Purge(t.Context()))
	o.does("resume count")
	wantWindows(t, client, "[10,20)=1")
}
