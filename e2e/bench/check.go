package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"iter"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// A digest stands for a set of results, in any order.
type digest struct {
	results int
	hash    uint64
}

var digestSeed = maphash.MakeSeed()

func (d *digest) add(key string, start, end, n, total int64) {
	d.addRow(fmt.Sprintf("%s\t%d\t%d\t%d\t%d", key, start, end, n, total))
}

// addRow takes a result as Peer.java writes it.
func (d *digest) addRow(row string) {
	d.results++
	d.hash += maphash.String(digestSeed, row)
}

// addJSON takes a result as Wasmark writes it.
func (d *digest) addJSON(t harness.T, text string) {
	var r struct {
		Key        string
		Start, End time.Time
		Value      struct{ N, Total int64 }
	}
	harness.Must(t, "read a result", json.Unmarshal([]byte(text), &r))
	d.add(r.Key, r.Start.UnixMilli(), r.End.UnixMilli(), r.Value.N, r.Value.Total)
}

func fileLines(t harness.T, path string) iter.Seq[string] {
	data, err := os.ReadFile(path)
	harness.Must(t, "read results", err)
	return strings.FieldsFuncSeq(string(data), func(r rune) bool { return r == '\n' })
}

// addLine takes a result as it is written.
func (d *digest) addLine(_ harness.T, text string) { d.addRow(text) }

// check fails unless a side's results are those of d.
func (d *digest) check(t harness.T, side string, got digest) {
	if got != *d {
		t.Fatalf("%s: its %d results are not the expected %d (digest %x, want %x)", side, got.results, d.results, got.hash, d.hash)
	}
}

// check holds every side to the same plain computation, and so to each other.
func (in *input) check(t harness.T, side string, got digest) {
	in.want.check(t, in.name+": "+side, got)
}

// expected computes the results in the plainest way, with all events in hand.
func (w workload) expected(events iter.Seq[event]) digest {
	byKey := make([][]event, w.keys)
	for e := range events {
		byKey[e.key] = append(byKey[e.key], e)
	}
	var d digest
	for key, events := range byKey {
		slices.SortFunc(events, func(a, b event) int { return cmp.Compare(a.ts, b.ts) })
		windows := w.gridWindows
		if w.gap > 0 {
			windows = w.sessions
		}
		for _, r := range windows(events) {
			d.add(keyName(key), r.start, r.end, r.n, r.total)
		}
	}
	return d
}

type result struct{ start, end, n, total int64 }

func (w workload) gridWindows(events []event) (results []result) {
	slide := cmp.Or(w.slide, w.size)
	for _, e := range events {
		last := e.ts - e.ts%slide
		for start := last - w.size + slide; start <= last; start += slide {
			if len(results) == 0 || start > results[len(results)-1].start {
				results = append(results, result{start: start, end: start + w.size})
			}
		}
		for i := len(results) - 1; i >= 0 && e.ts < results[i].end; i-- {
			results[i].n++
			results[i].total += e.value
		}
	}
	return results
}

func (w workload) sessions(events []event) (results []result) {
	for _, e := range events {
		if len(results) == 0 || e.ts > results[len(results)-1].end {
			results = append(results, result{start: e.ts})
		}
		r := &results[len(results)-1]
		r.end, r.n, r.total = e.ts+w.gap, r.n+1, r.total+e.value
	}
	return results
}
