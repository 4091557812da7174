// Package sinkwriter writes a pipeline's outputs to its sink stream. With them it writes a marker, which records how far
// the outputs go and keeps every other run of the pipeline from writing.
package sinkwriter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Entry is an output, or a pack of results, on its way to the sink.
type Entry struct {
	Message jetstream.Message   // with no subject, the output is only counted
	Digest  stored.OutputDigest // of the outputs up to and including this one
	Path    *stored.ReplayPath  // to the end of the step that gave it
	Results int                 // how many the message holds: 0 for a late record, a rejection or a watermark
}

// Writer commits for one run of one pipeline. It is not safe for concurrent use.
//
// Invariants, for exactly-once:
//   - Outputs are stored only in an atomic batch that ends in the marker, and
//     only if the marker is still the one this run wrote last. So the marker
//     always counts what the sink has got, any write can be repeated, and a
//     run that has been replaced can store nothing.
//   - A marker with progress replaces only the marker that it was worked out
//     from. "There is no marker" is not a safe condition for that, because
//     retention can remove a marker: it may be true twice, with another run's
//     commits in between. A run that finds no marker therefore first writes a
//     placeholder, then confirms that no newer run has started, and only then
//     replaces that very placeholder.
//   - A sink that loses its newest messages loses the newest marker with them,
//     so the marker that is left still counts what the sink has got. If none is
//     left, the stream position of the last commit reveals the loss.
//
// The weaker guarantees keep the same marker in the host's control stream, and
// write it after the outputs (at least once) or before them (at most once).
type Writer struct {
	Sink         *Sink
	Requirements Requirements
	Control      string // the host's control stream
	Pipeline     string
	Owner        stored.Owner
	Generation   uint64
	Retrier      *retry.Retrier
	// Confirm fails with [fatal.ErrFenced] if another run has started since this one.
	Confirm func(context.Context) error
	// Stored is called with entries as soon as the sink has them.
	Stored func([]Entry)

	seq        uint64 // of the marker
	progress   stored.CommitProgress
	batchLimit int    // the most messages in a batch, lowered while the sink has no room for them
	rewinds    uint64 // Sink.rewinds when this run last checked that the sink has its outputs

	failed bool // the last write failed, so the marker may not be at seq
	// unknownWrite is set after a write whose outcome is unknown. It is where the sink stood before that write.
	unknownWrite *streamMark
}

// Claim makes this run the only one that can commit. It calls decide with the progress in the marker, or nil, and stores
// the progress that decide returns. Unless force is set, a marker of a later generation, or of another pipeline with the
// same name, is a fatal error.
func (w *Writer) Claim(
	ctx context.Context, force bool, decide func(found *stored.CommitProgress) (stored.CommitProgress, error),
) (stored.CommitProgress, error) {
	err := w.Retrier.Do(ctx, "claim "+w.markerStream(), func() error {
		w.rewinds = w.Sink.rewinds.Load()
		m, seq, err := w.readMarker(ctx)
		if err != nil {
			return err
		}
		if m.Identity != w.Owner.Identity && m.Generation >= w.Generation && !force {
			return fatal.LostOutput("stream %s holds results of another pipeline named %s: "+
				"two sets of hosts run it, or the host's own streams were removed",
				w.markerStream(), w.Pipeline)
		}
		if m.Generation > w.Generation && !force {
			return fatal.LostOutput("stream %s holds results of generation %d, but the pipeline is at generation %d: "+
				"stream %s has lost its newest messages",
				w.markerStream(), m.Generation, w.Generation, w.Control)
		}
		if err := w.Sink.writeAnchor(ctx, &w.Requirements); err != nil {
			return err
		}
		if m.Identity != w.Owner.Identity || m.Generation != w.Generation || m.Progress == nil {
			m.Progress = nil
			seq, err = w.writePlaceholder(ctx, seq)
			if err != nil {
				return err
			}
		}
		w.progress, err = decide(m.Progress)
		if err != nil {
			return err
		}
		return w.writeMarker(ctx, seq)
	})
	w.batchLimit = mostBatchMessages
	return w.progress, err
}

// writeMarker replaces the message at seq with a marker of the present progress.
func (w *Writer) writeMarker(ctx context.Context, seq uint64) (err error) {
	w.seq, err = w.Sink.broker.Publish(ctx, w.markerStream(), w.marker(seq, &w.progress))
	if err != nil {
		return err
	}
	w.recordPosition()
	return nil
}

// recordPosition notes where the sink stands, now that the marker is known to be at w.seq.
func (w *Writer) recordPosition() {
	if w.Requirements.Guarantee == spec.ExactlyOnce {
		w.progress.Sink = w.Sink.position(w.seq)
	}
	w.Sink.watch(w.progress.Sink)
}

// Verify checks, between commits, that the sink still has what this run has sent. It asks the broker only if what is known
// of the sink is older than age.
func (w *Writer) Verify(ctx context.Context, age time.Duration) error {
	if err := w.Sink.refreshIfOlder(ctx, age); err != nil || w.Sink.rewinds.Load() == w.rewinds {
		return nil //nolint:nilerr // a sink that is away holds nothing up until there is something to write
	}
	return w.Retrier.Do(ctx, "write to "+w.Requirements.Stream, func() error { return w.locateMarker(ctx) })
}

// Commit sends entries, which must follow those sent before, and waits until
// they are as safe as the guarantee makes them.
func (w *Writer) Commit(ctx context.Context, entries []Entry) error {
	return w.Retrier.Do(ctx, "write to "+w.Requirements.Stream, func() error {
		if w.failed {
			if err := w.locateMarker(ctx); err != nil {
				return err
			}
		}
		for {
			done := 0
			for done < len(entries) && entries[done].Digest.Outputs <= w.progress.Outputs {
				done++
			}
			if done > 0 {
				w.Stored(entries[:done])
				entries = entries[done:]
			}
			if len(entries) == 0 {
				return nil
			}
			if err := w.send(ctx, entries[:w.batchLength(entries)]); err != nil {
				return err
			}
		}
	})
}

// Sent returns how far the commits have got. It is not sure while a write with an unknown outcome may still be stored.
func (w *Writer) Sent() (p stored.CommitProgress, sure bool) {
	return w.progress, w.unknownWrite == nil
}

// batchLength returns how many entries go into one batch with the marker.
func (w *Writer) batchLength(entries []Entry) int {
	bytes, batchLimit := 0, min(w.batchLimit, w.Sink.LargestBatch())
	for i := range entries {
		bytes += entries[i].Message.Size()
		if i > 0 && (i+1 >= batchLimit || bytes > batchBytes) {
			return i
		}
	}
	return len(entries)
}

// send writes entries as one batch, and records what the outcome says about the marker.
func (w *Writer) send(ctx context.Context, entries []Entry) error {
	before, err := w.Sink.ready(ctx, &w.Requirements, w.failed)
	if err != nil {
		return err
	}
	if w.Sink.rewinds.Load() != w.rewinds {
		w.failed = true
		return errors.New("the stream has lost its newest messages")
	}
	last := &entries[len(entries)-1]
	next := stored.CommitProgress{OutputDigest: last.Digest, ReplayPath: *last.Path}
	msgs := make([]jetstream.Message, 0, len(entries)+1)
	for i := range entries {
		m, digest := entries[i].Message, entries[i].Digest
		if w.Requirements.Guarantee == spec.AtLeastOnce {
			// With the hash in it, an id can never hide a different output.
			m.ID = fmt.Sprintf("%s:%d:%d:%08x", w.Pipeline, w.Generation, digest.Outputs, digest.Hash)
		}
		if m.Subject != "" {
			msgs = append(msgs, m)
		}
	}

	if w.failed {
		var cancel context.CancelFunc
		ctx, cancel = withReplyGrace(ctx)
		defer cancel()
	}
	// A batch fails as a whole. So after a failure this pipeline gets a batch of its own, and its fault does not hold up
	// the other pipelines.
	unshared := w.failed || w.Requirements.Guarantee != spec.ExactlyOnce
	seq, err := w.write(ctx, msgs, &next, unshared)
	w.failed = err != nil
	switch {
	case err == nil:
		w.seq, w.progress, w.unknownWrite = seq, next, nil
		w.batchLimit = min(2*w.batchLimit, mostBatchMessages)
		w.recordPosition()
	case errors.Is(err, jetstream.ErrRefused):
		if unshared { // a sink that is nearly full may have room for fewer
			w.batchLimit = halved(len(msgs))
		}
	case !errors.Is(err, jetstream.ErrConflict) && !errors.Is(err, jetstream.ErrDenied) && w.unknownWrite == nil:
		w.unknownWrite = &before
	}
	return err
}

// write stores outputs and the marker for next, in the order that the guarantee needs. It returns the marker's sequence.
func (w *Writer) write(ctx context.Context, msgs []jetstream.Message, next *stored.CommitProgress, unshared bool) (seq uint64, err error) {
	switch b := w.Sink.broker; w.Requirements.Guarantee {
	case spec.AtLeastOnce:
		seq, err = b.Publish(ctx, w.Requirements.Stream, msgs...)
		if err != nil {
			return 0, err
		}
		next.Sink, err = w.Sink.extend(ctx, w.progress.Sink, seq)
		if err != nil {
			return 0, err
		}
		return b.Publish(ctx, w.Control, w.marker(w.seq, next))
	case spec.AtMostOnce:
		seq, err = b.Publish(ctx, w.Control, w.marker(w.seq, next))
		if err == nil {
			w.Retrier.Note("send to "+w.Requirements.Stream, b.Send(ctx, msgs))
		}
		return seq, err
	default:
		return w.Sink.append(ctx, append(msgs, w.marker(w.seq, next)), unshared)
	}
}

// replyGrace is how long a write that is being tried again may outlive its run.
const replyGrace = 500 * time.Millisecond

// withReplyGrace returns a context that ends a little after ctx. A pipeline that is waiting for its sink is stopped at
// once. It should still wait briefly for the reply to a write, or else the outcome of that write is unknown.
func withReplyGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(replyGrace, cancel) })
	return longer, func() {
		stop()
		cancel()
	}
}

// locateMarker finds the marker again, after a failed write or a sign that the sink has lost its newest messages.
func (w *Writer) locateMarker(ctx context.Context) error {
	rewinds := w.Sink.rewinds.Load()
	if w.Requirements.Guarantee == spec.AtLeastOnce && rewinds != w.rewinds {
		if lost, err := w.Sink.WentBack(ctx, w.progress.Sink); lost || err != nil {
			return cmp.Or(err, ErrSinkWentBack)
		}
	}
	m, seq, err := w.readMarker(ctx)
	if err != nil {
		return err
	}
	if m.Progress != nil && m.Nonce == w.Owner.Nonce && m.Progress.Outputs >= w.progress.Outputs {
		if seq > w.seq {
			w.unknownWrite = nil
		}
		w.seq, w.progress = seq, *m.Progress
		w.recordPosition()
	} else if err := w.restoreMarker(ctx, &m, seq); err != nil {
		return err
	}
	w.rewinds = rewinds
	return nil
}

// restoreMarker puts this run's marker back in place of m, which is at seq. It fails if outputs have been lost too. The
// read of m may have been stale, and only a conditional write can prove that it was not. So every path through this
// function makes such a write before it draws a conclusion.
func (w *Writer) restoreMarker(ctx context.Context, m *stored.Marker, seq uint64) (err error) {
	exact := w.Requirements.Guarantee == spec.ExactlyOnce
	older := m.Progress != nil && m.Identity == w.Owner.Identity && m.Generation == w.Generation
	if exact && older { // keep the old progress, which tells the next run what the sink still has
		if _, err := w.Sink.broker.Publish(ctx, w.markerStream(), w.marker(seq, m.Progress)); err != nil {
			return err
		}
		return cmp.Or(w.Confirm(ctx), ErrSinkWentBack)
	}
	if err := w.Sink.writeAnchor(ctx, &w.Requirements); err != nil {
		return err
	}
	seq, err = w.writePlaceholder(ctx, seq)
	if err != nil {
		return err
	}
	if m.Progress != nil && !older {
		return fatal.LostOutput("stream %s has lost results that it had acknowledged, "+
			"or another set of hosts writes to it under this pipeline's name", w.markerStream())
	}
	if exact {
		if err := w.checkWithoutMarker(ctx); err != nil {
			return err
		}
	}
	w.unknownWrite = nil
	return w.writeMarker(ctx, seq)
}

// checkWithoutMarker fails if the sink's contents may differ from this run's progress.
func (w *Writer) checkWithoutMarker(ctx context.Context) error {
	if err := w.Sink.CheckUnmarked(ctx, w.progress.Sink); err != nil || w.unknownWrite == nil {
		return err
	}
	evicted, err := w.Sink.evictedSince(ctx, *w.unknownWrite)
	if err == nil && evicted {
		return fatal.LostOutput("a write to %s got no answer, "+
			"and the stream has since removed what would show whether it was stored", w.markerStream())
	}
	return err
}

// readMarker returns the marker and its sequence, or zeros if there is none.
func (w *Writer) readMarker(ctx context.Context) (m stored.Marker, seq uint64, err error) {
	msg, err := w.Sink.broker.Last(ctx, w.markerStream(), output.MarkerSubject(w.markerStream(), w.Pipeline))
	switch {
	case errors.Is(err, jetstream.ErrNoMessage):
		return m, 0, nil
	case errors.Is(err, jetstream.ErrNoStream):
		_, cause := w.Sink.ready(ctx, &w.Requirements, true)
		return m, 0, cmp.Or(cause, err)
	case err == nil:
		err = store.Decode(&msg, stored.MarkerVersion, &m)
	}
	if err == nil && m.Identity == w.Owner.Identity && m.Epoch > w.Owner.Epoch {
		err = fatal.ErrFenced
	}
	return m, msg.Seq, err
}

// writePlaceholder replaces the message at seq with a placeholder, then checks that this is still the newest run.
func (w *Writer) writePlaceholder(ctx context.Context, seq uint64) (uint64, error) {
	seq, err := w.Sink.broker.Publish(ctx, w.markerStream(), w.marker(seq, nil))
	if err != nil {
		return 0, err
	}
	return seq, w.Confirm(ctx)
}

func (w *Writer) marker(after uint64, p *stored.CommitProgress) jetstream.Message {
	return jetstream.Message{
		Subject: output.MarkerSubject(w.markerStream(), w.Pipeline),
		Data:    store.Encode(stored.Marker{Version: stored.MarkerVersion, Owner: w.Owner, Generation: w.Generation, Progress: p}),
		Swap:    true,
		After:   after,
		Rollup:  w.Requirements.Guarantee == spec.ExactlyOnce,
	}
}

// markerStream returns the stream that keeps the marker.
func (w *Writer) markerStream() string {
	if w.Requirements.Guarantee == spec.ExactlyOnce {
		return w.Requirements.Stream
	}
	return w.Control
}
