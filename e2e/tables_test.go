package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// lookupJob is countJob with the key taken from a table, in which the record's k is looked up.
func lookupJob(t *testing.T, table string) string {
	t.Helper()
	return harness.File(t, "count.yaml", `name: count
sources: [{stream: IN}]
tables: [{name: owners, `+table+`}]
plugin:
  ref: builtin:stats
  config:
    let: {owner: "coalesce(lookup('owners', k).name, 'nobody')"}
    time: t
    key: owner
    select: {n: count(*)}
window: {type: tumbling, size: 1s}
rejected: {subject: out.rejected}
sink: {stream: OUT, subject: "out.count.{key}"}
`)
}

type bucket struct {
	t      *testing.T
	client *harness.Client
	jetstream.KeyValue
}

func createBucket(t *testing.T, client *harness.Client, config jetstream.KeyValueConfig) bucket {
	t.Helper()
	js, err := jetstream.New(client.NC)
	harness.Must(t, "open JetStream", err)
	config.Bucket = "OWNERS"
	kv, err := js.CreateKeyValue(t.Context(), config)
	harness.Must(t, "create the bucket", err)
	return bucket{t, client, kv}
}

func (b bucket) setOwner(name string) {
	b.t.Helper()
	_, err := b.PutString(b.t.Context(), "a", `{"name":"`+name+`"}`)
	harness.Must(b.t, "put a row", err)
}

// awaitCopied waits until the bucket's history has its last change, which the next would otherwise overwrite.
func (b bucket) awaitCopied() {
	b.t.Helper()
	last := b.client.Info("KV_OWNERS").State.LastSeq
	for deadline := time.Now().Add(time.Minute); b.client.Info("WASMARK_TABLE_OWNERS").State.LastSeq < last; {
		if time.Now().After(deadline) {
			b.t.Fatalf("the history lacks change %d", last)
		}
	}
}

// wantOwners waits for the results of lookupJob, which has had one event in each second, and compares their keys.
func wantOwners(t *testing.T, client *harness.Client, want ...string) {
	t.Helper()
	results := client.Await("OUT", "out.count.>", len(want))
	if len(results) != len(want) {
		t.Fatalf("%d results, want %d", len(results), len(want))
	}
	for i, m := range results {
		if r := resultOf(t, m.Data); r.Key != want[i] || r.Value.N != 1 {
			t.Fatalf("result %d is %s, want key %s", i, m.Data, want[i])
		}
	}
}

func awaitInStatus(t *testing.T, host *harness.Host, text string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if out := harness.Run(t, "status", "--host", "http://"+host.Listen, "count"); !strings.Contains(out.Stdout, text) {
			return fmt.Errorf("the status lacks %q: %+v", text, out)
		}
		return nil
	})
}

func TestEveryRecordSeesTheRowOfItsArrivalWhileHostsAreKilled(t *testing.T) {
	t.Parallel()
	harness.Require(t, harness.ExactlyOnce)
	server := harness.NATS(t)
	client := inputClient(t, server.URL())
	owners := createBucket(t, client, jetstream.KeyValueConfig{History: 1})
	owners.setOwner("first")
	host := harness.Serve(t, "--nats", server.URL(), "--lease", "1s", "--checkpoint-interval", "300ms", lookupJob(t, "bucket: OWNERS"))
	awaitInStatus(t, host, "owners has 1 row")

	var want []string
	send := func(records int) {
		for range records {
			want = append(want, "owner"+strconv.Itoa(len(want)))
			owners.setOwner(want[len(want)-1])
			client.Publish("in.a", eventsAt(len(want))...)
			owners.awaitCopied()
		}
	}
	for range 4 {
		send(60)
		client.Await("OUT", "out.count.>", len(want)-1)
		send(60)
		host.Kill()
		send(60)
		host.Restart()
	}
	wantOwners(t, client, want[:len(want)-1]...)
	if stopped := host.Logged("pipeline stopped"); len(stopped) > 0 {
		t.Errorf("a recovery has failed: %v", stopped)
	}
	harness.Eventually(t, func() error {
		if rows := client.Info("WASMARK_TABLE_OWNERS").State.Msgs; rows != 1 {
			return fmt.Errorf("the history still has %d rows", rows)
		}
		return nil
	})
	harness.Run(t, "delete", "--host", "http://"+host.Listen, "count")
	harness.Eventually(t, func() error {
		js, _ := jetstream.New(client.NC)
		if _, err := js.Stream(t.Context(), "WASMARK_TABLE_OWNERS"); !errors.Is(err, jetstream.ErrStreamNotFound) {
			return fmt.Errorf("the history outlives its pipeline: %w", err)
		}
		return nil
	})
}

func TestABucketIsWaitedForAndItsRowsCanGo(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client := inputClient(t, server.URL())
	file := lookupJob(t, "bucket: OWNERS")
	host := harness.Serve(t, "--nats", server.URL(), file)
	awaitInStatus(t, host, "read bucket OWNERS: the bucket does not exist")
	if out := harness.Run(t, "doctor", "--nats", server.URL(), file); !strings.Contains(out.Stdout, "nats kv add OWNERS") {
		t.Errorf("doctor: %+v", out)
	}
	owners := createBucket(t, client, jetstream.KeyValueConfig{TTL: 2 * time.Second})
	awaitInStatus(t, host, "owners has 0 rows")

	for i, change := range []func(){
		func() { owners.setOwner("ann") },
		func() { harness.Must(t, "delete", owners.Delete(t.Context(), "a")) },
		func() { owners.setOwner("bo") },
		func() { harness.Must(t, "purge", owners.Purge(t.Context(), "a")) },
		func() { owners.setOwner("cy") },
		func() { time.Sleep(2 * time.Second) },
		func() {},
	} {
		change()
		client.Publish("in.a", eventsAt(i)...)
		owners.awaitCopied()
	}
	wantOwners(t, client, "ann", "nobody", "bo", "nobody", "cy", "nobody")
}

func TestARowThatIsNotJSONRejectsItsRecordsUntilItIsWrittenAgain(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client := inputClient(t, server.URL())
	owners := createBucket(t, client, jetstream.KeyValueConfig{})
	owners.setOwner(`"`)
	host := harness.Serve(t, "--nats", server.URL(), lookupJob(t, "bucket: OWNERS"))
	client.Publish("in.a", eventsAt(1)...)
	if reason := client.Await("OUT", "out.rejected", 1)[0].Header.Get("Wasmark-Reason"); !strings.Contains(reason, `row "a" of table owners`) {
		t.Errorf("the reason is %q", reason)
	}
	owners.setOwner("ann")
	if out := harness.Run(t, "redrive", "--host", "http://"+host.Listen, "count"); out.Code != 0 {
		t.Fatalf("redrive: %+v", out)
	}
	client.Publish("in.a", eventsAt(2)...)
	wantOwners(t, client, "ann")
}

func TestAFileIsStoredWithItsPipelineAndCanChange(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client := inputClient(t, server.URL())
	file := lookupJob(t, "file: owners.csv, key: id")
	host := harness.Serve(t, "--nats", server.URL())
	run := func(rows, wantText string, args ...string) {
		t.Helper()
		harness.Must(t, "write the table", os.WriteFile(filepath.Join(filepath.Dir(file), "owners.csv"), []byte(rows), 0o600))
		if out := harness.Run(t, append(args, "--host", "http://"+host.Listen)...); !strings.Contains(out.Stdout+out.Stderr, wantText) {
			t.Fatalf("%s does not say %q: %+v", args[0], wantText, out)
		}
	}
	run("id,name\na,ann\na,bo\n", `two rows have the key "a"`, "apply", "-f", file)
	run("id,name\na,ann\n", "1 pipeline running", "apply", "--wait", "-f", file)
	client.Publish("in.a", eventsAt(1, 2)...)
	wantOwners(t, client, "ann")

	run("id,name\na,bo\n", "Table owners has other rows", "diff", "-f", file)
	run("id,name\na,bo\n", "open windows kept", "apply", "--wait", "-f", file)
	client.Publish("in.a", eventsAt(3, 4)...)
	wantOwners(t, client, "ann", "ann", "bo")

	run("", "1 pipeline running", "rollback", "--wait", "count")
	client.Publish("in.a", eventsAt(5, 6)...)
	wantOwners(t, client, "ann", "ann", "bo", "bo", "ann")
	run("", "count/owners", "lineage", "+count")
	run("", "deleted", "delete", "count")
	if left := client.Read("WASMARK_OBJECTS", "_wasmark.WASMARK_OBJECTS.table.>"); len(left) > 0 {
		t.Errorf("%d chunks of tables outlive the pipeline", len(left))
	}
}
