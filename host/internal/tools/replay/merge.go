package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/run/driver"
)

// This file replays a file for each of several sources. Which record comes next depends on the times that the plugin has found in
// those before, so each file is extracted ahead by a driver of its own, and the engine takes the records one by one.

// mergedFile is one of the files.
type mergedFile struct {
	*input
	name string

	driver  *driver.Driver[[]string]
	nextJob func() (*job, bool)
	yield   func(*job) bool // the other end of nextJob
	failure error           // why nextJob has ended, unless the file has

	batch  *engine.Batch
	next   int   // the first record of batch that the engine has not had
	latest int64 // the greatest time in the records before that
}

// openFiles starts to read r.Sources. It also returns the files that it has opened before an error.
func (r *Replay) openFiles(ctx context.Context) (files []*mergedFile, err error) {
	for i, source := range r.Pipeline.Sources {
		file, given := r.Sources[i]
		if !given {
			r.Warn(fmt.Sprintf("source %s has no file, and so no records", source.Name()))
			continue
		}
		in, err := r.openInput(ctx, i, file)
		if err != nil {
			return files, err
		}
		files = append(files, &mergedFile{input: in, name: file.Name, batch: &engine.Batch{}, latest: math.MinInt64})
		if first := files[0]; in.reader.HasArrival() != first.reader.HasArrival() {
			return files, fmt.Errorf("only one of %s and %s has arrival times; name a field that both have with --arrival", first.name, file.Name)
		}
	}
	return files, nil
}

// start makes the file's driver, which runs whenever nextJob is called. After ctx has ended, stopDriver waits for it.
func (f *mergedFile) start(ctx context.Context, plugin engine.Plugin, workers int) (stopDriver func()) {
	f.driver = f.newDriver(plugin, workers, f.process)
	var end func()
	f.nextJob, end = iter.Pull(func(yield func(*job) bool) {
		f.yield = yield
		f.failure = nameReadError(f.name, f.driver.Run(ctx))
	})
	return func() {
		end()
		f.driver.Wait()
	}
}

// process is the driver's Process. It returns a job from nextJob, and waits until that is called again.
func (f *mergedFile) process(j *job) error {
	if !f.yield(j) {
		return context.Canceled
	}
	return nil
}

func (r *Replay) runMerged(ctx context.Context, out *outputs) error {
	ctx, cancel := context.WithCancel(ctx)
	var stops []func()
	defer func() {
		cancel()
		for _, stop := range slices.Backward(stops) {
			stop()
		}
	}()
	files, err := r.openFiles(ctx)
	for _, f := range files {
		stops = append(stops, f.stop)
	}
	if err != nil {
		return err
	}
	plugin, err := r.open(files[0].reader)
	if err != nil {
		return err
	}
	options := engine.Options{Arrival: files[0].reader.HasArrival()}
	for _, f := range files {
		stops = append(stops, f.start(ctx, plugin, r.Workers))
	}
	options.Begin = files[len(files)-1].driver.Begin(plugin)
	eng, closeEngine, err := r.newEngine(ctx, &r.Pipeline.Pipeline, plugin, options, out)
	if err != nil {
		return err
	}
	defer closeEngine()
	return r.merge(eng, files, out)
}

// merge gives the engine the records of all files.
func (r *Replay) merge(eng *engine.Engine, files []*mergedFile, out *outputs) (err error) {
	for i := range r.Pipeline.Sources {
		if _, given := r.Sources[i]; !given {
			err = errors.Join(err, eng.EndInput(i))
		}
	}
	for err == nil && len(files) > 0 {
		if i := slices.IndexFunc(files, func(f *mergedFile) bool { return f.next == f.batch.Len() }); i >= 0 {
			files, err = r.refill(eng, files, i)
			err = errors.Join(err, r.afterBatch(eng, out))
			continue
		}
		f := slices.MinFunc(files, comesFirst)
		f.latest, f.next = max(f.latest, f.batch.LatestOf(f.next)), f.next+1
		err = eng.ProcessPart(f.batch, f.next-1, f.next)
	}
	return err
}

// comesFirst orders files by their next arrival or, without that, by how far their event time has come.
func comesFirst(a, b *mergedFile) int {
	if a.reader.HasArrival() {
		return cmp.Compare(a.batch.ArrivalOf(a.next), b.batch.ArrivalOf(b.next))
	}
	return cmp.Compare(a.latest, b.latest)
}

// refill gives the file with an index its next batch. If it has ended, it ends its source and returns the other files.
func (r *Replay) refill(eng *engine.Engine, files []*mergedFile, i int) ([]*mergedFile, error) {
	f := files[i]
	j, more := f.nextJob()
	if f.failure != nil {
		return nil, f.failure
	}
	if !more {
		return slices.Delete(files, i, i+1), eng.EndInput(f.reader.source)
	}
	for _, warning := range j.Data {
		r.Warn(f.name + ": " + warning)
	}
	f.batch, f.next = j.Batch(), 0
	return files, nil
}
