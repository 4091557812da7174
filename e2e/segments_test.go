package e2e

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const allSegments = "_wasmark.WASMARK_OBJECTS.checkpoint.*.segment.>"

// largeKeys returns a record for each of n keys of 240 bytes, which do not compress.
func largeKeys(n int) []string {
	records, key := make([]string, n), make([]byte, 120)
	for i := range records {
		rand.Read(key)
		records[i] = fmt.Sprintf(`{"t":1,"k":"%x"}`, key)
	}
	return records
}

func TestAChangeOfLabelAPauseAndOneMoreRecordUploadNoState(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client := harness.Connect(t, server.URL())
	o := newOperator(t, harness.Serve(t, "--nats", server.URL(), "--checkpoint-interval", "1h"), "p")
	byKey := counting("time: t", "time: t, key: k")
	o.start(byKey, `{"t":1,"k":"a"}`)
	client.Publish("p.a", largeKeys(5000)...)
	o.sees("status ¤", "5001 read")
	o.piping(byKey + "owner: first\n").does("apply -f - --wait") // which stores the state
	client.Await(ownStreams[1], allSegments, 1)

	uploads, err := client.NC.SubscribeSync(allCheckpoints)
	harness.Must(t, "watch the uploads", err)
	harness.Must(t, "watch the uploads", client.NC.Flush())
	o.piping(byKey + "owner: second\n").does("apply -f - --wait")
	o.does("publish ¤.a", `{"t":2,"k":"a"}`)
	o.sees("status ¤", "5002 read")
	o.does("pause ¤")
	o.sees("status ¤ --json", `"paused"`, `"open_windows":5001`)
	if messages, bytes := pending(t, client.NC, uploads); messages == 0 || bytes > 20<<10 {
		t.Errorf("%d bytes were uploaded in %d messages, for a state of over 1 MB", bytes, messages)
	}

	o.does("resume ¤")
	o.does("publish ¤.a", `{"t":11,"k":"a"}`)
	counted := 0
	for _, m := range client.Await("p-out", "out.p", 5001) {
		counted += resultOf(t, m.Data).Value.N
	}
	if counted != 5002 {
		t.Errorf("the results count %d records", counted)
	}

	o.piping(byKey).does("apply -f - --wait --reset")
	if left := client.Read(ownStreams[1], allSegments); len(left) > 0 {
		t.Errorf("a reset leaves %s", left[0].Subject)
	}
}

// pending returns what a subscription has received so far.
func pending(t *testing.T, nc *nats.Conn, sub *nats.Subscription) (messages, bytes int) {
	t.Helper()
	harness.Must(t, "receive what has been sent", nc.Flush())
	messages, bytes, err := sub.Pending()
	harness.Must(t, "count the messages", err)
	return messages, bytes
}
