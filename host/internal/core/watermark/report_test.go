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
			got = append(got, l.Name+" "+l.Status.String())
		}
		if !slices.Equal(got, want) || total != 1002 || idle != wantIdle {
			t.Errorf("got %q of %d, %d idle", got, total, idle)
		}
	}
	check(0, "listed waiting", "asleep active", "p999 active")
	tracker.Advance(10)
	check(2, "p999 active", "p998 active", "p997 active")
}

func TestAReportExaminesFewOfManyPartitions(t *testing.T) {
	const many = 20 * maxExamined
	tracker := New(Config{Upstream: []bool{false}, Partitioned: true, IdleTimeout: 10})
	tracker.Advance(0)
	tracker.Start()
	observe := func(from, to int, time int64) {
		for i := from; i < to; i++ {
			tracker.Observe(tracker.Join(0, fmt.Append(nil, "p", i)), time+int64(i), true)
		}
	}
	check := func(wantFirst string, wantIdle int) {
		t.Helper()
		lines, total, idle := tracker.Report(50)
		if len(lines) != 50 || lines[0].Name != wantFirst || total != many || idle != wantIdle {
			t.Errorf("got %d lines of %d, %d idle, the first %+v", len(lines), total, idle, lines[0])
		}
		if n := len(tracker.candidates()); n > 2*maxExamined {
			t.Errorf("it examined %d partitions", n)
		}
	}
	observe(0, many, 0)
	check("p0", 0)

	// One partition stalls while the others go on, so that their ranks are out of date.
	tracker.Advance(5)
	observe(0, 7000, many)
	observe(7001, many, many)
	check("p7000", 0)

	tracker.Advance(12)
	observe(many/2, many, 2*many)
	tracker.Advance(15)
	check("p10000", many/2)
}
