package engine_test

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
)

var samples = map[string]string{
	"tumbling": "window: {type: tumbling, size: 10s, offset: 1s}\nlate: {allowed: 20s}\nemit: {early: 7s}\n" +
		"watermark: {lag: 2s, partition_by: plugin, partitions: [p0, silent], idle_timeout: 9s}\n",
	"sliding": "window: {type: sliding, size: 25s, slide: 3s}\nlate: {allowed: 6s}\n" +
		"watermark: {strategy: adaptive, completeness: 60%, max_lag: 9s, partition_by: plugin}\n",
	"session": "window: {type: session, gap: 2s}\nlate: {allowed: 20s}\nemit: {early: 7s}\nwatermark: {lag: 4s, interval: 2s}\n",
	"calendar": "window: {type: calendar, unit: week, time_zone: Asia/Seoul}\n" +
		"sources: [{stream: S}, {pipeline: up}]\n",
}

// feed sends the samples' records from one second up to another.
func (r *rig) feed(from, to int64) []engine.Output {
	var records []*engine.Record
	for i := from; i < to; i++ {
		o := event((i-i*i%11)*int64(time.Second), fmt.Sprint("k", i%3))
		o.Partition, o.Value = fmt.Append(nil, "p", i%2), []byte(map[int64]string{25: "_", 30: "_", 32: "!"}[i])
		record := record(o)
		record.Position, record.Arrival, record.HasArrival = uint64(i), i*int64(time.Second), true
		records = append(records, record)
	}
	return r.send(records...)
}

func sampleSnapshot(t testing.TB, name string) []byte {
	r := newRig(t, samples[name], tracer)
	r.feed(0, 40)
	snapshot, err := r.Snapshot(nil)
	must(t, err)
	return snapshot
}

func restoreRig(t testing.TB, yaml string, snapshot []byte) (r *rig, err error) {
	r = newRig(t, yaml, tracer)
	r.Engine, err = engine.Restore(pipeline(t, yaml), tracer, r.options, snapshot)
	return r, err
}

// The files in testdata/snapshots are never rewritten: a new format adds its own.
func TestStoredSnapshotsOpen(t *testing.T) {
	for name, yaml := range samples {
		fresh := sampleSnapshot(t, name)
		current := fmt.Sprintf("testdata/snapshots/%s-v%d.bin", name, fresh[4])
		if _, err := os.Stat(current); errors.Is(err, fs.ErrNotExist) && *update {
			must(t, os.WriteFile(current, fresh, 0o644))
		} else {
			must(t, err)
		}
		unbroken := newRig(t, yaml, tracer)
		unbroken.feed(0, 40)
		_, err := unbroken.Snapshot(nil) // which warns of the windows that have failed so far
		must(t, err)
		unbroken.outputs = nil
		want := append(unbroken.feed(40, 60), unbroken.finish()...)
		paths, err := filepath.Glob("testdata/snapshots/" + name + "-v*.bin")
		must(t, err)
		for _, path := range paths {
			stored, err := os.ReadFile(path)
			must(t, err)
			time, entries, err := engine.SplitSnapshot(pipeline(t, yaml), unbroken.options, stored)
			must(t, err)
			r, err := restoreRig(t, yaml, time)
			must(t, err)
			must(t, r.Load(entries))
			if diff := cmp.Diff(want, append(r.feed(40, 60), r.finish()...)) + cmp.Diff(unbroken.Counts(), r.Counts()); diff != "" {
				t.Errorf("%s: -unbroken +restored:\n%s", path, diff)
			}
		}
	}
}

func TestTheGreatestTimeSurvivesASnapshot(t *testing.T) {
	for _, version := range []string{"v1", "v2", "v3"} {
		stored, err := os.ReadFile("testdata/snapshots/session-" + version + ".bin")
		must(t, err)
		r, err := restoreRig(t, samples["session"], stored)
		must(t, err)
		if got, ok := r.GreatestTime(); !ok || got != int64(36*time.Second) {
			t.Errorf("%s gives %d, %t", version, got, ok)
		}
	}
}

func TestSnapshotAppends(t *testing.T) {
	r, err := restoreRig(t, samples["session"], sampleSnapshot(t, "session"))
	must(t, err)
	got, err := r.Snapshot([]byte("header"))
	must(t, err)
	if !bytes.Equal(got, append([]byte("header"), sampleSnapshot(t, "session")...)) || len(r.outputs) > 0 {
		t.Error("the snapshot differs after a header, or taking it gave outputs")
	}
}

func seal(body []byte) []byte {
	return le.AppendUint32(slices.Clone(body), crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)))
}

func TestRestoreRefuses(t *testing.T) {
	yaml, snapshot := samples["tumbling"], sampleSnapshot(t, "tumbling")
	check := func(yaml string, snapshot []byte, want error, words string) {
		t.Helper()
		if _, err := restoreRig(t, yaml, snapshot); !errors.Is(err, want) || !strings.Contains(err.Error(), words) {
			t.Errorf("want %q with %q, got %v", want, words, err)
		}
	}
	check(strings.Replace(yaml, "size: 10s", "size: 5s", 1), snapshot, engine.ErrIncompatible, "size 10s")
	check(strings.Replace(yaml, "offset: 1s", "offset: 2s", 1), snapshot, engine.ErrIncompatible, "--reset")
	check(strings.Replace(yaml, "by: plugin", "by: subject", 1), snapshot, engine.ErrIncompatible, "partition_by")
	check(yaml+"sources: [{stream: S}]", snapshot, engine.ErrIncompatible, "stream S")
	check(strings.Replace(samples["calendar"], "Seoul", "Tokyo", 1), sampleSnapshot(t, "calendar"), engine.ErrIncompatible, "Seoul")

	newer := slices.Clone(snapshot[:len(snapshot)-4])
	newer[4]++
	check(yaml, seal(newer), engine.ErrNewer, "upgrade")
	for i := 0; i < len(snapshot); i += 7 {
		flipped := slices.Clone(snapshot)
		flipped[i] ^= 0x10
		check(yaml, flipped, engine.ErrDamaged, "")
		check(yaml, snapshot[:i], engine.ErrDamaged, "")
	}
}

// FuzzRestore mends the checksum, so that damage gets past it. What is accepted must then run to its end.
func FuzzRestore(f *testing.F) {
	options := engine.Options{Arrival: true, SendWatermarks: true, LoadZone: time.LoadLocation, Emit: discard}
	var restorers []func([]byte) (*engine.Engine, error)
	for name, yaml := range samples {
		snapshot, p := sampleSnapshot(f, name), pipeline(f, yaml)
		f.Add(snapshot[:len(snapshot)-4])
		restorers = append(restorers, func(b []byte) (*engine.Engine, error) { return engine.Restore(p, tracer, options, b) })
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, restore := range restorers {
			e, err := restore(seal(body))
			if err != nil {
				continue
			}
			r := &rig{Engine: e, t: t}
			r.feed(40, 50)
			r.send(record(abi.Output{Kind: abi.KindTime, Time: 100e9}))
			e.Explain(3)
			again, err := e.Snapshot(nil)
			must(t, err)
			_, err = restore(again)
			must(t, err)
			r.finish()
			if e.OpenWindows() != 0 {
				t.Errorf("%d windows are open after Finish", e.OpenWindows())
			}
		}
	})
}
