package table

import (
	"errors"
	"flag"
	"math"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	m.Run()
}

func TestARecordSeesTheLastChangeBeforeItAlsoAfterOldRowsAreForgotten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var h History
		var changes []Change
		maxAge, now := rapid.Int64Range(0, 6).Draw(t, "max age"), int64(0)
		for seq := range uint64(30) {
			now += rapid.Int64Range(0, 2).Draw(t, "pause")
			changes = append(changes, Change{
				Key: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "key"), Seq: seq + 1, Time: now, Value: strconv.AppendUint(nil, seq, 10),
				Removes: rapid.IntRange(0, 3).Draw(t, "removes") == 0,
			})
			h.Add(changes[seq])
		}
		from := rapid.Int64Range(0, now).Draw(t, "needed from")
		for key, before := range h.Obsolete(from, maxAge) {
			h.Forget(key, before)
		}
		for arrival := range now + 8 {
			want, at := "", max(arrival, from)
			for _, c := range changes {
				if c.Key == "a" && c.Time <= at {
					want = string(c.Value)
					if c.Removes || maxAge > 0 && at-c.Time >= maxAge {
						want = ""
					}
				}
			}
			if got := (&View{History: &h, Seq: math.MaxUint64, From: from, MaxAge: maxAge}).Row([]byte("a"), arrival); got.JSON != want {
				t.Fatalf("at %d the row is %q, want %q", arrival, got.JSON, want)
			}
		}
	})
}

func TestAViewLeavesOutTheChangesAfterItsSequence(t *testing.T) {
	var h History
	h.Add(Change{Key: "a", Seq: 1, Time: 10, Value: []byte("1")})
	h.Add(Change{Key: "a", Seq: 2, Time: 11, Value: []byte("{")})
	for seq, want := range []Row{{}, {JSON: "1"}, {Fault: "is not JSON"}} {
		if got := (&View{History: &h, Seq: uint64(seq)}).Row([]byte("a"), 20); got != want {
			t.Errorf("up to %d: got %+v, want %+v", seq, got, want)
		}
	}
	if h.TimeAfter(1) != 11 || h.TimeAfter(2) != math.MaxInt64 {
		t.Errorf("the times after 1 and 2 are %d and %d", h.TimeAfter(1), h.TimeAfter(2))
	}
}
