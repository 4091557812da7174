package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// sinkJob is countJob with more settings for its sink.
func sinkJob(t *testing.T, settings string) string {
	t.Helper()
	return variant(t, countJob(t), "stream: OUT,", "stream: OUT, "+settings+",")
}

// overhear returns a function that waits for the next n results to be sent, whether or not the sink stores them.
func (r *rig) overhear() func(n int) []*nats.Msg {
	sub, err := r.NC.SubscribeSync("out.count.>")
	harness.Must(r.t, "subscribe", err)
	harness.Must(r.t, "subscribe", r.NC.Flush())
	return func(n int) (msgs []*nats.Msg) {
		for range n {
			m, err := sub.NextMsg(harness.Timeout)
			harness.Must(r.t, "overhear a result", err)
			msgs = append(msgs, m)
		}
		return msgs
	}
}

// awaitWait returns the first time that the host says a pipeline waits for that cause.
func awaitWait(host *harness.Host, cause string) (e harness.Entry) {
	host.AwaitLine("a wait for "+cause, func(line string) bool {
		return strings.Contains(line, `"pipeline waiting"`) && strings.Contains(line, cause) && json.Unmarshal([]byte(line), &e) == nil
	})
	return e
}

func TestAtLeastOnceRepeatsUnderTheSameIdsOnAPlainSink(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	r.CreateStream(jetstream.StreamConfig{Name: "OUT", Subjects: []string{"out.>"}})
	before, next := r.Info("OUT").Config, r.overhear()
	r.serve(sinkJob(t, "guarantee: at_least_once"))
	r.host.Await("pipeline started")
	marker := r.Await("WASMARK_CONTROL", "_wasmark.WASMARK_CONTROL.marker.count", 1)[0]
	r.send(1, 11, 21)
	first := next(2)
	r.want(tens(2, 1)...)

	// With the old marker back, the crash came between the results and the marker that counts them.
	r.host.Kill()
	r.Publish(marker.Subject, marker.Data)
	r.host.Restart()
	for i, again := range next(2) {
		id := again.Header.Get(jetstream.MsgIDHeader)
		if id == "" || id != first[i].Header.Get(jetstream.MsgIDHeader) || !bytes.Equal(again.Data, first[i].Data) {
			t.Errorf("%v %s was repeated as %v %s", first[i].Header, first[i].Data, again.Header, again.Data)
		}
	}
	r.send(31)
	r.want(tens(3, 1)...)
	if diff := cmp.Diff(before, r.Info("OUT").Config); diff != "" {
		t.Errorf("the sink was altered:\n%s", diff)
	}
}

func TestAtMostOnceNeverRepeatsEvenWhatWasLost(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	r.CreateStream(jetstream.StreamConfig{Name: "OUT", Subjects: []string{"out.>"}, MaxMsgs: 1, Discard: jetstream.DiscardNew})
	next := r.overhear()
	r.serve(sinkJob(t, "guarantee: at_most_once"))
	r.send(1, 11, 21)
	next(2)
	r.host.Kill()
	if _, err := r.JS.Publish(t.Context(), "out.probe", nil); err == nil { // it queues behind the second result
		t.Fatal("the sink is not full")
	}

	r.edit("OUT", func(c *jetstream.StreamConfig) { c.MaxMsgs = -1 })
	r.host.Restart()
	r.host.Await("pipeline started", "to_recover", "3")
	r.send(31)
	r.want("[0,10)=1", "[20,30)=1")
}

func TestReplicasOfTheSinkAndTheWaitForThem(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t)
	client := harness.Connect(t, cluster.URL())
	client.CreateStream(jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.>"}, Replicas: 3})
	job := func(name, settings string) string {
		return variant(t, sinkJob(t, settings), "name: count", "name: "+name, "OUT", name, "out.count", name)
	}
	host := harness.Serve(t, "--nats", cluster.URL(),
		job("all", "min_replicas: 3"), job("most", "replicas: 3, min_replicas: 2"), job("one", "replicas: 1"))
	client.Publish("in.a", eventsAt(1, 11)...)
	for stream, want := range map[string]int{"all": 3, "most": 3, "one": 1, "WASMARK_CONTROL": 3, "WASMARK_OBJECTS": 3} {
		if got := client.Info(stream).Config.Replicas; got != want {
			t.Errorf("stream %s has %d replicas, want %d", stream, got, want)
		}
	}
	client.Await("all", "all.>", 1)
	client.Await("most", "most.>", 1)

	leader := cluster.Leader("all")
	follower := cluster.Servers[(slices.Index(cluster.Servers, leader)+1)%len(cluster.Servers)]
	follower.Stop()
	writer := harness.Connect(t, leader.URL())
	windows := 1
	closeOne := func() {
		windows++
		harness.Eventually(t, func() error {
			_, err := writer.JS.Publish(t.Context(), "in.a", []byte(eventsAt(10 * windows)[0]), jetstream.WithMsgID(fmt.Sprint(windows)))
			return err
		})
		writer.Await("most", "most.>", windows)
	}
	// A replica counts as in sync for a moment after it has gone.
	harness.Eventually(t, func() error {
		closeOne()
		if len(host.Logged("pipeline waiting", "cause", "2 of its 3 replicas are in sync, and sink.min_replicas is 3")) == 0 {
			return errors.New("the pipeline does not wait")
		}
		return nil
	})
	held := len(writer.Read("all", "all.>"))
	closeOne()
	if now := len(writer.Read("all", "all.>")); now != held || now >= windows {
		t.Errorf("with a replica short, the sink went from %d to %d of %d results", held, now, windows)
	}

	follower.Restart()
	if got := windowsOn(t, writer, "all", "all.>", windows); !slices.Equal(got, tens(windows, 1)) {
		t.Errorf("the results are %v", got)
	}
}

func TestSinkWithFewerReplicasThanTheMinimumIsWaitedFor(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	r.serve(sinkJob(t, "min_replicas: 2"))
	r.send(1, 11)
	wantText(t, awaitWait(r.host, "min_replicas"), "cause", "nats stream edit OUT --replicas 2")
	r.want()
	r.command("apply", "-f", countJob(t))
	r.want("[0,10)=1")
}

func TestForeignSinkIsNotAlteredAndTheCauseGivesTheChange(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	r.CreateStream(jetstream.StreamConfig{Name: "OUT", Subjects: []string{"out.>"}})
	before := r.Info("OUT").Config
	r.serve(countJob(t))
	r.send(1, 11)
	wantText(t, awaitWait(r.host, "did not create"), "cause", "nats stream edit OUT --subjects 'out.>,_wasmark.OUT.>' --allow-batch --allow-rollup")
	after := r.Info("OUT")
	if diff := cmp.Diff(before, after.Config); diff != "" || after.State.Msgs > 0 {
		t.Errorf("the sink has %d messages, and these changes:\n%s", after.State.Msgs, diff)
	}

	r.edit("OUT", func(c *jetstream.StreamConfig) { *c = exactSink() })
	r.want("[0,10)=1")
}

func TestFullSinkStopsTheReadingUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]func(*jetstream.StreamConfig){
		"messages": func(c *jetstream.StreamConfig) { c.MaxMsgs = 50 },
		"bytes":    func(c *jetstream.StreamConfig) { c.MaxBytes = 20_000 },
	} {
		t.Run(name, func(t *testing.T) {
			const windows = 12_000 // of one 4 KB record each
			r := newRig(t, jetstream.StreamConfig{Storage: jetstream.MemoryStorage})
			sink := exactSink()
			sink.Discard = jetstream.DiscardNew
			limit(&sink)
			r.CreateStream(sink)
			r.PublishAll(func(yield func(*nats.Msg) bool) {
				for i := 0; i <= windows && yield(&nats.Msg{Subject: "in.a", Data: fmt.Appendf(nil, `{"t":%d,"k":"a"%4000s}`, 10*i, "")}); {
					i++
				}
			})
			r.serve(countJob(t), variant(t, countJob(t), "name: count", "name: free", "OUT", "FREE", "out.count", "free", "10s", fmt.Sprint(windows, "0s")))
			awaitWait(r.host, "maximum "+name)

			// By the time the other pipeline has read it all, this one would have too.
			r.Await("FREE", "free.>", 1)
			if read := r.leastRead(); read > windows*2/3 {
				t.Errorf("the pipeline has read %d of %d records while its sink is full", read, windows)
			}
			r.edit("OUT", func(c *jetstream.StreamConfig) { c.MaxMsgs, c.MaxBytes = -1, -1 })
			r.host.Await("pipeline resumed", "step", "write to OUT")
			r.want(tens(windows, 1)...)
		})
	}
}

// leastRead returns how far the slowest consumer of IN has been delivered to.
func (r *rig) leastRead() uint64 {
	source, err := r.JS.Stream(r.t.Context(), "IN")
	harness.Must(r.t, "find the source", err)
	least, consumers := source.CachedInfo().State.LastSeq, source.ListConsumers(r.t.Context())
	for c := range consumers.Info() {
		least = min(least, c.Delivered.Stream)
	}
	harness.Must(r.t, "list the consumers", consumers.Err())
	return least
}

func TestDeletedSinkIsWaitedFor(t *testing.T) {
	t.Parallel()
	for name, foreign := range map[string]bool{"the host's own": false, "someone else's": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, jetstream.StreamConfig{})
			if foreign {
				r.CreateStream(exactSink())
			}
			r.serve(countJob(t))
			r.send(1, 11)
			r.want("[0,10)=1")
			harness.Must(t, "delete the sink", r.JS.DeleteStream(t.Context(), "OUT"))
			r.send(21, 31)
			awaitWait(r.host, "has been deleted")
			if foreign {
				r.CreateStream(exactSink())
			}
			r.want("[10,20)=1", "[20,30)=1")
			r.host.Await("pipeline resumed")
		})
	}
}

func TestResultTooBigForTheBrokerIsRejectedWithItsKeyAndWindow(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	sink := exactSink()
	sink.MaxMsgSize = 1500
	r.CreateStream(sink)
	r.serve(variant(t, countJob(t, "rejected: {subject: out.rejected}"), "n: count", `n: count, all: "top(100, v, t)"`))
	r.Publish("in.a", slices.Repeat([]string{`{"t":1,"k":"big one","v":123456789.123456}`}, 100)...)
	r.send(2, 11)
	r.want("[0,10)=1")

	h := r.Await("OUT", "out.rejected", 1)[0].Header
	got := []string{h.Get("Wasmark-Key"), h.Get("Wasmark-Start"), h.Get("Wasmark-End")}
	if !slices.Equal(got, []string{"big one", "1970-01-01T00:00:00Z", "1970-01-01T00:00:10Z"}) || !strings.Contains(h.Get("Wasmark-Reason"), "1500") {
		t.Errorf("the rejection has the headers %v", h)
	}
}

func TestStatusCountsOnlyTheResultsThatTheSinkHas(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	sink := exactSink()
	sink.Discard, sink.MaxMsgs = jetstream.DiscardNew, 20
	r.CreateStream(sink)
	events := eventsAt(11)
	for key := range 500 {
		events = append([]string{fmt.Sprintf(`{"t":1,"k":"%d"}`, key)}, events...)
	}
	r.Publish("in.a", events...)
	r.serve(countJob(t))
	awaitWait(r.host, "maximum messages")
	harness.Eventually(t, func() error {
		status := newOperator(t, r.host, "count").does("status ¤")
		stored := len(r.Read("OUT", "out.count.>"))
		return status.lacks(fmt.Sprintf(" %d sent", stored), fmt.Sprintf("not yet stored in the sink: %d more", 500-stored))
	})
}
