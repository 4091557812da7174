package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

func TestTheBucketHasEachKeysNewestWindowAfterKills(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client := inputClient(t, server.URL())
	job := variant(t, countJob(t, "late: {allowed: 1h}"), "stream: OUT,", "stream: OUT, bucket: LATEST,")
	host := harness.Serve(t, "--nats", server.URL(), "--lease", "1s", job)
	const keys, rounds = 300, 4
	for round := range rounds {
		var events []string
		for key := range keys {
			events = append(events, slices.Repeat([]string{event(round*10, fmt.Sprint("k.", key))}, round+1)...)
		}
		for key := range keys {
			events = append(events, event(0, fmt.Sprint("k.", key))) // corrects the oldest window
		}
		sent := client.Info("OUT").State.LastSeq
		client.Publish("in.a", append(events, event(round*10+10, "clock"))...)
		harness.Eventually(t, func() error {
			if client.Info("OUT").State.LastSeq < sent+keys/2 {
				return errors.New("the round has few results")
			}
			return nil
		})
		host.Restart()
	}
	bucket, err := client.JS.KeyValue(t.Context(), "LATEST")
	harness.Must(t, "open the bucket", err)
	for key := range keys {
		harness.Eventually(t, func() error {
			entry, err := bucket.Get(t.Context(), fmt.Sprint("k=2E", key))
			if err != nil {
				return err
			}
			if r := resultOf(t, string(entry.Value())); r.End.Unix() != rounds*10 || r.Value.N != rounds {
				return fmt.Errorf("the bucket has %s", entry.Value())
			}
			return nil
		})
	}
}
