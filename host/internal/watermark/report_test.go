package watermark

import (
	"fmt"
	"slices"
	"testing"
)

func TestReportPutsTheWorstFirst(t *testing.T) {
	tracker := New(Config{Upstream: []bool{false}, Partitioned: true, Listed: []string{"listed"}, IdleTimeout: 10})
	tracker.Advance(0)
	tracker.Start()
	tracker.Observe(tracker.Join(0, []byte("asleep")), 1, true)
	tracker.Advance(5)
	for i := range 1000 {
		tracker.Observe(tracker.Join(0, fmt.Append(nil, "p", i)), int64(2000-i), true)
	}
	check := func(wantIdle int, want ...string) {
		t.Helper()
		lines, total, idle := tracker.Report(3)
		var got []string
		for _, l := range lines {
			got = append(got, l.Name+" "+l.Standing.String())
		}
		if !slices.Equal(got, want) || total != 1002 || idle != wantIdle {
			t.Errorf("got %q of %d, %d idle", got, total, idle)
		}
	}
	check(0, "listed waiting", "asleep active", "p999 active")
	tracker.Advance(10)
	check(2, "p999 active", "p998 active", "p997 active")
}
