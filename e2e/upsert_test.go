package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// resultTable holds the value of each window, by "pipeline key start end", with the times in seconds.
type resultTable map[string]string

func rowName(pipeline, key string, start, end time.Time) string {
	return fmt.Sprintf("%s %s %d %d", pipeline, key, start.Unix(), end.Unix())
}

// upsertAll applies the upsert rule of docs/time.md. It fails if a result was sent twice.
func upsertAll(t *testing.T, messages []harness.Message) resultTable {
	t.Helper()
	table, ranks, sent := resultTable{}, map[string][]uint64{}, map[string]bool{}
	for _, m := range messages {
		var r struct {
			Pipeline, Key        string
			Start, End           time.Time
			Generation, Revision uint64
			Deleted              bool
			Replaces             []struct{ Start, End time.Time }
			Value                json.RawMessage
		}
		harness.Must(t, "read "+m.Data, json.Unmarshal([]byte(m.Data), &r))
		row, rank := rowName(r.Pipeline, r.Key, r.Start, r.End), []uint64{r.Generation, r.Revision}
		if sent[fmt.Sprint(row, rank)] {
			t.Fatalf("sent twice: %s", m.Data)
		}
		sent[fmt.Sprint(row, rank)] = true
		for _, old := range r.Replaces {
			delete(table, rowName(r.Pipeline, r.Key, old.Start, old.End))
		}
		if slices.Compare(rank, ranks[row]) > 0 {
			table[row], ranks[row] = string(r.Value), rank
			if r.Deleted {
				delete(table, row)
			}
		}
	}
	return table
}

// differsFrom returns an error unless the tables are equal.
func (got resultTable) differsFrom(want resultTable) error {
	if maps.Equal(got, want) {
		return nil
	}
	return fmt.Errorf("the table has %d rows, want %d (-want +got):\n%.3000s", len(got), len(want), cmp.Diff(want, got))
}

// awaitTable waits until the results under a filter make a table.
func awaitTable(t *testing.T, client *harness.Client, stream, filter string, want resultTable) {
	t.Helper()
	harness.Eventually(t, func() error { return upsertAll(t, client.Read(stream, filter)).differsFrom(want) })
}

// restorableAge is how old a stream's first message must be for a restored copy to count as the same stream.
const restorableAge = 11 * time.Second

// copyStreams copies streams to another broker, in the order given.
func copyStreams(t *testing.T, from, to *harness.Client, streams ...string) {
	t.Helper()
	for _, stream := range streams {
		time.Sleep(time.Until(from.Info(stream).State.FirstTime.Add(restorableAge)))
		to.Restore(from.Backup(stream))
	}
}
