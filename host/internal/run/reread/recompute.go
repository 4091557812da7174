package reread

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/run/sinkbucket"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Recomputer carries out one request to compute old windows again.
//
// It commits as a pipeline does, with a marker of its own. After a crash it starts again from the beginning, and leaves out as many
// results as that marker counts.
type Recomputer struct {
	Host    *runner.Host
	Request stored.Recompute
	Retrier *retry.Retrier
	// Confirm fails if another host has taken the request over.
	Confirm  func(context.Context) error
	Progress func(stored.RecomputeCounts)

	spec     *spec.Pipeline
	from, to int64
	counts   stored.RecomputeCounts
	earlier  map[window]bool  // the windows that have a result in the sink, and have yet to get a new one
	leftUpTo map[string]int64 // by key: the end of the last session that may lack records

	writer  *sinkwriter.Writer
	bucket  *sinkbucket.Writer
	maxSize int
	sent    stored.OutputDigest // by earlier attempts
	digest  stored.OutputDigest
	batch   []sinkwriter.Entry
}

// CheckInput fails with a [fatal.Error] if the sources have removed records that the windows could hold.
func (r *Recomputer) CheckInput(ctx context.Context) error {
	_, err := r.bind(ctx, nil)
	return err
}

func (r *Recomputer) bind(ctx context.Context, plugin runner.Plugin) (passes []*pass, err error) {
	q := &r.Request
	r.from, r.to = q.From.UnixNano(), q.To.UnixNano()
	r.spec, err = q.Definition.Pipeline()
	if err != nil {
		return nil, err
	}
	needed, err := r.earliestEvent()
	if err != nil {
		return nil, err
	}
	passes, err = pass{
		host: r.Host, retrier: r.Retrier, from: earliestArrival(r.spec, needed), through: q.Through, until: r.to, revision: q.Number,
	}.passes(Program{Definition: &q.Definition, Plugin: plugin})
	if err != nil {
		return nil, err
	}
	for _, p := range passes {
		if err := p.bind(ctx); err != nil {
			return nil, err
		}
		if p.removed > needed {
			return nil, &fatal.Error{Cause: fmt.Sprintf("the input is gone: those windows need the records from %s on, "+
				"and a source has removed some that arrived before %s", humanize.UnixNano(needed), humanize.UnixNano(p.removed))}
		}
	}
	return passes, nil
}

// earliestEvent returns the time of the first event that can affect the windows, unless they are sessions.
func (r *Recomputer) earliestEvent() (int64, error) {
	start, err := engine.EarliestStart(r.spec.Window, time.LoadLocation, r.from)
	start -= int64(r.spec.Emit.Empty)
	if r.spec.Dedupe != nil {
		start -= int64(r.spec.Dedupe.Within)
	}
	return start, err
}

// earliestArrival returns the arrival time from which to read, to get every event from a time on and to judge each as the pipeline
// did. It is zero if any older record may matter.
func earliestArrival(p *spec.Pipeline, event int64) time.Time {
	w := &p.Watermark
	heldBackForEver := w.PartitionBy.Kind != spec.ByNone && w.IdleTimeout == 0
	if w.MaxFuture == 0 || w.Strategy == spec.Adaptive || heldBackForEver || p.Window.Type == spec.Session ||
		slices.ContainsFunc(p.Sources, func(s spec.Source) bool { return s.Pipeline != "" }) {
		return time.Time{}
	}
	return time.Unix(0, event).Add(-w.MaxFuture).Add(-w.Lag).Add(-w.IdleTimeout)
}

// Run sends the new results, and a deletion for each earlier result whose window has none now.
func (r *Recomputer) Run(ctx context.Context) (stored.RecomputeCounts, error) {
	err := r.run(ctx)
	return r.counts, err
}

func (r *Recomputer) run(ctx context.Context) error {
	d := &r.Request.Definition
	p, err := d.Pipeline()
	if err != nil {
		return err
	}
	var plugin runner.Plugin
	err = r.Retrier.Do(ctx, "load the plugin", func() (err error) {
		plugin, err = r.Host.Open(ctx, d.Plugin, p)
		return err
	})
	if err != nil {
		return err
	}
	defer plugin.Close()
	defer context.AfterFunc(ctx, plugin.Close)()
	var passes []*pass
	err = r.Retrier.Do(ctx, "read the sources", func() (err error) {
		passes, err = r.bind(ctx, plugin)
		return err
	})
	if err != nil {
		return err
	}
	if err := r.claimSink(ctx); err != nil {
		return err
	}
	if err := r.Retrier.Do(ctx, "read the earlier results", func() error { return r.findEarlier(ctx, passes[0].from) }); err != nil {
		return err
	}
	for _, p := range passes {
		if err := r.runPass(ctx, p); err != nil {
			return err
		}
	}
	if err := r.deleteEarlier(ctx); err != nil {
		return err
	}
	if r.digest.Outputs < r.sent.Outputs {
		return errOtherResults
	}
	return r.commit(ctx)
}

// markerSuffix cannot occur in the key of a pipeline or a shard.
const markerSuffix = "#recompute"

func (r *Recomputer) claimSink(ctx context.Context) error {
	required := sinkwriter.RequirementsOf(r.spec)
	r.bucket = sinkbucket.New(r.Host.Broker, r.Retrier, r.spec.Sink)
	r.writer = &sinkwriter.Writer{
		Sink: r.Host.Sinks.Get(required.Stream), Requirements: required, Control: r.Host.States.Table.Stream,
		Pipeline: r.spec.Name + markerSuffix, Owner: r.Request.Owner, Generation: r.Request.Number,
		Retrier: r.Retrier, Confirm: r.Confirm, Stored: func([]sinkwriter.Entry) {},
	}
	err := r.Retrier.Do(ctx, "prepare "+required.Stream, func() error {
		info, err := r.writer.Sink.Prepare(ctx, &required)
		r.maxSize = info.MaxSize
		return err
	})
	if err != nil {
		return err
	}
	const overwriteOthers = true // any other marker is that of an earlier recompute
	sent, err := r.writer.Claim(ctx, overwriteOthers, func(found *stored.CommitProgress) (stored.CommitProgress, error) {
		return *cmp.Or(found, &stored.CommitProgress{}), nil
	})
	r.sent = sent.OutputDigest
	return err
}

func (r *Recomputer) wants(end int64) bool { return r.from < end && end <= r.to }

// findEarlier lists the windows whose results a consumer of the sink would hold. None of those was stored before a time.
func (r *Recomputer) findEarlier(ctx context.Context, since time.Time) error {
	r.earlier, r.leftUpTo = map[window]bool{}, map[string]int64{}
	broker, stream := r.Host.Broker, r.spec.Sink.Stream
	first, err := broker.Since(ctx, stream, since)
	if errors.Is(err, jetstream.ErrNoMessage) {
		return nil
	} else if err != nil {
		return err
	}
	results := output.ResultFilter(r.spec)
	return jetstream.ReadRange(ctx, broker, stream, results, first.Seq, r.Request.SinkLast, func(m *jetstream.Message) error {
		for result := range output.Unpack(m) {
			r.noteEarlier(result)
		}
		if len(r.earlier) > limit.RereadWindows {
			return errTooManyWindows
		}
		return nil
	})
}

// noteEarlier applies one of the sink's results to r.earlier.
func (r *Recomputer) noteEarlier(m *jetstream.Message) {
	t, _ := output.TimeOf(m, output.Time)
	if m.Header.Get(output.Pipeline) != r.spec.Name || !r.wants(t+1) && !bytes.Contains(m.Data, []byte(`"replaces"`)) {
		return
	}
	result, isResult := output.ReadResult(m.Data)
	if !isResult || m.Header.Get(output.Reason) != "" {
		return
	}
	for _, old := range result.Replaces {
		delete(r.earlier, window{result.Key, old.Start.UnixNano(), old.End.UnixNano()})
	}
	if w := windowOf(&result); result.Deleted {
		delete(r.earlier, w)
	} else if r.wants(w.end) {
		r.earlier[w] = true
	}
}

func (r *Recomputer) newEncoder(d *stored.Definition) *output.Encoder {
	encoder := runner.NewEncoder(d, r.spec, r.maxSize)
	encoder.AsRecompute(r.Request.Number)
	return encoder
}

func (r *Recomputer) runPass(ctx context.Context, p *pass) error {
	encoder, before := r.newEncoder(p.Definition), r.counts.Records
	p.progress = func(counts engine.Counts) {
		r.counts.Records = before + counts.Records
		r.Progress(r.counts)
	}
	p.emit = func(o *engine.Output) error {
		w := window{o.Window.Key, o.Window.Start, o.Window.End}
		if o.Kind != engine.Result && o.Kind != engine.RejectedWindow || !r.wants(w.end) {
			return nil
		}
		delete(r.earlier, w)
		m := encoder.Encode(o)
		beganUnread := r.spec.Window.Type == spec.Session && p.removed > math.MinInt64 && w.start-int64(r.spec.Window.Gap) < p.removed
		if beganUnread {
			r.leftUpTo[w.key] = w.end
		}
		if o.Kind != engine.Result || beganUnread {
			r.counts.Left++
			return nil
		}
		r.counts.Results++
		return r.send(ctx, m)
	}
	_, err := p.run(ctx)
	return err
}

func (r *Recomputer) deleteEarlier(ctx context.Context) error {
	d := &r.Request.Definition
	encoder := r.newEncoder(d)
	for _, w := range slices.SortedFunc(maps.Keys(r.earlier), window.compare) {
		if end, left := r.leftUpTo[w.key]; left && w.start < end {
			continue
		}
		body := store.Encode(output.Result{
			Pipeline: d.Name, Key: w.key, Start: time.Unix(0, w.start).UTC(), End: time.Unix(0, w.end).UTC(), Timing: "on_time",
			Generation: d.Generation, Revision: r.Request.Number, Final: true, Deleted: true,
		})
		r.counts.Deleted++
		m := encoder.Encode(&engine.Output{Kind: engine.Result, Window: engine.Window{Key: w.key, Start: w.start, End: w.end}, Body: body})
		if err := r.send(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

var errOtherResults = errors.New("it was interrupted, and has given other results since, " +
	"because a stream or a bucket has changed or the plugin is not pure: run it again")

func (r *Recomputer) send(ctx context.Context, m jetstream.Message) error {
	r.digest = stored.OutputDigest{Outputs: r.digest.Outputs + 1, Hash: crc32.Update(r.digest.Hash, crc32.IEEETable, m.Data)}
	if r.digest.Outputs == r.sent.Outputs && r.digest != r.sent {
		return errOtherResults
	}
	r.batch = append(r.batch, sinkwriter.Entry{Message: m, Digest: r.digest, Path: &stored.ReplayPath{}, Results: 1})
	if len(r.batch) < sinkwriter.BatchMessages-1 {
		return nil
	}
	return r.commit(ctx)
}

// commit sends those of the batch that the sink lacks, and offers all of it to the bucket.
func (r *Recomputer) commit(ctx context.Context) error {
	batch := r.batch
	r.batch = nil
	if err := r.writer.Commit(ctx, batch); err != nil {
		return err
	}
	return r.bucket.Offer(ctx, batch)
}
