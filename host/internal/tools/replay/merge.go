package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/run/driver"
)

// This file replays a file for each of several sources. Which record comes next depends on the times that the plugin has found in
// those before, so each file is extracted a batch ahead, and the engine takes the records one by one.

// mergedFile is one of the files.
type mergedFile struct {
	*Reader
	name   string
	batch  engine.Batch
	next   int   // the first record of batch that the engine has not had
	latest int64 // the greatest time in the records before that
}

// openFiles starts to read r.Sources.
func (r *Replay) openFiles() (files []*mergedFile, err error) {
	for i, source := range r.Pipeline.Sources {
		file, given := r.Sources[i]
		if !given {
			r.Warn(fmt.Sprintf("source %s has no file, and so no records", source.Name()))
			continue
		}
		reader, err := NewReader(&r.Pipeline.Pipeline, i, file, func(note string) { r.Warn(file.Name + ": " + note) })
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", file.Name, err)
		}
		files = append(files, &mergedFile{Reader: reader, name: file.Name, latest: math.MinInt64})
		if first := files[0]; reader.HasArrival() != first.HasArrival() {
			return nil, fmt.Errorf("only one of %s and %s has arrival times; name a field that both have with --arrival", first.name, file.Name)
		}
	}
	return files, nil
}

func (r *Replay) runMerged(ctx context.Context, out *outputs) error {
	files, err := r.openFiles()
	if err != nil {
		return err
	}
	plugin, err := r.open(files[0].Reader)
	if err != nil {
		return err
	}
	eng, closeEngine, err := r.newEngine(ctx, &r.Pipeline.Pipeline, plugin, engine.Options{Arrival: files[0].HasArrival()}, out)
	if err != nil {
		return err
	}
	defer closeEngine()
	for i := range r.Pipeline.Sources {
		if _, given := r.Sources[i]; !given {
			err = errors.Join(err, eng.EndInput(i))
		}
	}
	for err == nil && len(files) > 0 {
		if i := slices.IndexFunc(files, func(f *mergedFile) bool { return f.next == f.batch.Len() }); i >= 0 {
			files, err = r.refill(eng, plugin, files, i)
			err = errors.Join(err, ctx.Err(), r.afterBatch(eng, out))
			continue
		}
		f := slices.MinFunc(files, comesFirst)
		f.latest, f.next = max(f.latest, f.batch.LatestOf(f.next)), f.next+1
		err = eng.ProcessPart(&f.batch, f.next-1, f.next)
	}
	return err
}

// comesFirst orders files by their next arrival or, without that, by how far their event time has come.
func comesFirst(a, b *mergedFile) int {
	if a.HasArrival() {
		return cmp.Compare(a.batch.ArrivalOf(a.next), b.batch.ArrivalOf(b.next))
	}
	return cmp.Compare(a.latest, b.latest)
}

// refill gives the file with an index its next batch. If it has ended, it ends its source and returns the other files.
func (r *Replay) refill(eng *engine.Engine, plugin engine.Plugin, files []*mergedFile, i int) ([]*mergedFile, error) {
	f := files[i]
	f.batch.Reset()
	for f.next = 0; !driver.Full(&f.batch) && (r.BatchRecords == 0 || f.batch.Len() < r.BatchRecords); {
		record, err := f.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("read %s: %w", f.name, err)
		}
		AddTo(&f.batch, record)
	}
	if f.batch.Len() == 0 {
		return slices.Delete(files, i, i+1), eng.EndInput(f.source)
	}
	return files, f.batch.Extract(plugin)
}
