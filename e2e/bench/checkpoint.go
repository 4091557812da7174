package main

import (
	"flag"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

var checkpointWindows = flag.Int("checkpoint-windows", 6_000_000, "for checkpoint: the open windows")

const (
	objectStream   = "WASMARK_OBJECTS"
	objectSubjects = "_wasmark." + objectStream + "."
)

// measureCheckpoint finds what checkpoints cost a pipeline with many open windows: the bytes that one more record writes, and
// the longest wait for a result, both while only changes are stored and while the whole state is.
func measureCheckpoint(b *bench) {
	server, client := b.eventServer()
	defer server.Kill()
	defer client.NC.Close()
	host := harness.Serve(b, "--nats", server.URL(), "--checkpoint-interval", "24h", "--lease", "3s")
	defer func() { host.Stop() }() // the second process
	withoutCheckpoints := client.Backup(objectStream)
	text := tumbling.pipeline() + "late: {allowed: 1h}\nlimits: {state: 100GiB}\n" +
		"sources: [{stream: EVENTS}]\nsink: {stream: OUT, subject: \"OUT.{key}\"}\n"
	if out := harness.Run(b, "apply", "--wait", "--host", host.Listen, "-f", harness.File(b, "pipeline.yaml", text)); out.Code != 0 {
		b.Fatalf("apply: %+v", out)
	}
	const openTime = firstTime + 100_000 // the window of firstTime has fired by then, so each record for it gives a result
	publishEvents(client, func(yield func(event) bool) {
		for key := 0; key < *checkpointWindows && yield(event{key: key, ts: openTime}); {
			key++
		}
	})
	results := b.subscribe(client.NC, "OUT.*")
	longestGap(b, client.NC, results, func() {}) // which waits until all input has been read
	quiet := longestGap(b, client.NC, results, func() { time.Sleep(3 * time.Second) })

	// When the object stream has lost a pipeline's checkpoints, the whole state is stored again, as in a compaction.
	manifests := b.subscribe(client.NC, objectSubjects+"checkpoint.*.*.0")
	client.Restore(withoutCheckpoints)
	whole := longestGap(b, client.NC, results, func() { b.awaitManifests(manifests, 1) })

	host.Stop()
	host.Start("--nats", server.URL(), "--checkpoint-interval", "1s")
	if e := host.Await("pipeline started"); e.Text("open_windows") != fmt.Sprint(*checkpointWindows+1) {
		b.Fatalf("the checkpoint is not whole: %v", e)
	}
	uploads, manifests := b.subscribe(client.NC, objectSubjects+">"), b.subscribe(client.NC, manifests.Subject)
	client.Publish("events", string(event{key: 1, ts: openTime}.json()))
	b.awaitManifests(manifests, 2) // the newest checkpoint, and then the fallback
	_, written, err := uploads.Pending()
	harness.Must(b, "count the uploads", err)
	changes := longestGap(b, client.NC, results, func() { b.awaitManifests(manifests, 3) })

	windows := thousands(float64(*checkpointWindows)) + " open windows"
	b.add("Checkpoints written for one more record, at "+windows, figure{float64(written) / (1 << 10), "KiB"}, "", figure{})
	b.add("Longest wait for a result in a checkpoint of changes, at "+windows, millis(changes), "without a checkpoint", millis(quiet))
	b.add("Longest wait for a result in a checkpoint of all "+windows, millis(whole), "without a checkpoint", millis(quiet))
}

// subscribe returns a subscription that keeps all it receives, once the server knows of it.
func (b *bench) subscribe(nc *nats.Conn, subject string) *nats.Subscription {
	sub, err := nc.SubscribeSync(subject)
	harness.Must(b, "subscribe", err)
	harness.Must(b, "lift the subscription's limits", sub.SetPendingLimits(-1, -1))
	harness.Must(b, "subscribe", nc.Flush())
	return sub
}

func (b *bench) awaitManifests(manifests *nats.Subscription, n int) {
	for range n {
		_, err := manifests.NextMsg(5 * harness.Timeout)
		harness.Must(b, "wait for a checkpoint", err)
	}
}
