// Package sinkwriter writes a pipeline's outputs to its sink, together with a
// marker that says how far they go and keeps every other writer out.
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

// Entry is an output on its way to the sink.
type Entry struct {
	Message jetstream.Message   // with no subject, the output is only counted
	Digest  stored.OutputDigest // of the outputs up to and with this one
	Path    *stored.ReplayPath  // to the end of the step that gave it
	Result  bool                // and not a late record, a rejection or a watermark
}

// Writer commits for one run of one pipeline. It is not safe for concurrent use.
//
// Invariants, for exactly-once:
//   - Outputs are stored only in an atomic batch that ends in the marker, and
//     only if the marker is still the one this run wrote last. So the marker
//     always counts what the sink has got, any write can be repeated, and a
//     run that has been replaced can store nothing.
//   - A marker with progress replaces only the marker that it was worked out
//     from. A missing marker is no such thing: retention can remove one, so
//     "missing" may be true twice with another run's commits in between. A run
//     that finds none therefore first writes a placeholder, then confirms that
//     nobody has taken the pipeline since it did, and only then replaces that
//     very placeholder.
//   - A sink that goes back takes its marker with it, so the marker still
//     counts what the sink has got. Where the marker is gone too, the position
//     of the last commit shows that it went back.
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
	// Confirm fails with stream.ErrFenced if another run has started since this one.
	Confirm func(context.Context) error
	// Stored hears of entries as soon as the sink has them.
	Stored func([]Entry)

	seq      uint64 // of the marker
	progress stored.CommitProgress
	limit    int    // messages a batch, lowered while the sink has no room for them
	rewinds  uint64 // what the sink's count was when this run last made sure of its outputs

	failed bool // the marker may not be at seq
	// After a write whose outcome is unknown, doubt marks the sink as it was before.
	doubt *mark
}

// Claim makes this run the only one that can commit. It hands decide what the
// marker said, or nil, and stores the progress that decide returns. Unless
// usurp is set, it halts on a marker that was made from some other state.
func (w *Writer) Claim(ctx context.Context, usurp bool, decide func(found *stored.CommitProgress) (stored.CommitProgress, error)) (stored.CommitProgress, error) {
	err := w.Retrier.Do(ctx, "claim "+w.home(), func() error {
		w.rewinds = w.Sink.rewinds.Load()
		m, seq, err := w.read(ctx)
		if err != nil {
			return err
		}
		if m.Identity != w.Owner.Identity && m.Generation >= w.Generation && !usurp {
			return fatal.LostOutput("stream %s holds results of another pipeline named %s: two sets of hosts run it, or the host's own streams were removed",
				w.home(), w.Pipeline)
		}
		if m.Generation > w.Generation && !usurp {
			return fatal.LostOutput("stream %s holds results of generation %d, but the pipeline is at generation %d: stream %s has lost its newest messages",
				w.home(), m.Generation, w.Generation, w.Control)
		}
		if err := w.Sink.anchor(ctx, &w.Requirements); err != nil {
			return err
		}
		if m.Identity != w.Owner.Identity || m.Generation != w.Generation || m.Progress == nil {
			m.Progress = nil
			if seq, err = w.hold(ctx, seq); err != nil {
				return err
			}
		}
		if w.progress, err = decide(m.Progress); err != nil {
			return err
		}
		return w.rewrite(ctx, seq)
	})
	w.limit = BatchMessages
	return w.progress, err
}

// rewrite replaces the message at seq with a marker of the present progress.
func (w *Writer) rewrite(ctx context.Context, seq uint64) (err error) {
	if w.seq, err = w.Sink.broker.Publish(ctx, w.home(), w.marker(seq, &w.progress)); err != nil {
		return err
	}
	w.wrote()
	return nil
}

// wrote notes where the sink stands, now that the marker is known to be at w.seq.
func (w *Writer) wrote() {
	if w.Requirements.Guarantee == spec.ExactlyOnce {
		w.progress.Sink = w.Sink.position(w.seq)
	}
	w.Sink.watch(w.progress.Sink)
}

// Verify checks, between commits, that the sink still has what this run has
// sent. It is content with a look at the sink that is no older than age.
func (w *Writer) Verify(ctx context.Context, age time.Duration) error {
	if w.Sink.look(ctx, age) != nil || w.Sink.rewinds.Load() == w.rewinds {
		return nil //nolint:nilerr // a sink that is away holds nothing up until there is something to write
	}
	return w.Retrier.Do(ctx, "write to "+w.Requirements.Stream, func() error { return w.locate(ctx) })
}

// Commit sends entries, which must follow those sent before, and waits until
// they are as safe as the guarantee makes them.
func (w *Writer) Commit(ctx context.Context, entries []Entry) error {
	return w.Retrier.Do(ctx, "write to "+w.Requirements.Stream, func() error {
		if w.failed {
			if err := w.locate(ctx); err != nil {
				return err
			}
		}
		for {
			stored := 0
			for stored < len(entries) && entries[stored].Digest.Outputs <= w.progress.Outputs {
				stored++
			}
			if stored > 0 {
				w.Stored(entries[:stored])
				entries = entries[stored:]
			}
			if len(entries) == 0 {
				return nil
			}
			if err := w.send(ctx, entries[:w.fit(entries)]); err != nil {
				return err
			}
		}
	})
}

// Sent returns how far the commits have got, unless one may yet land.
func (w *Writer) Sent() (p stored.CommitProgress, sure bool) { return w.progress, w.doubt == nil }

// fit returns how many entries go into one batch with the marker.
func (w *Writer) fit(entries []Entry) int {
	bytes, limit := 0, min(w.limit, w.Sink.largestBatch())
	for i := range entries {
		bytes += entries[i].Message.Size()
		if i > 0 && (i+1 >= limit || bytes > batchBytes) {
			return i
		}
	}
	return len(entries)
}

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
		m, t := entries[i].Message, entries[i].Digest
		if w.Requirements.Guarantee == spec.AtLeastOnce {
			// With the hash in it, an id can never hide a different output.
			m.ID = fmt.Sprintf("%s:%d:%d:%08x", w.Pipeline, w.Generation, t.Outputs, t.Hash)
		}
		if m.Subject != "" {
			msgs = append(msgs, m)
		}
	}

	if w.failed {
		var cancel context.CancelFunc
		ctx, cancel = outliving(ctx)
		defer cancel()
	}
	// A batch fails as a whole, so after a failure this pipeline goes alone
	// and the others are not held up by its fault.
	alone := w.failed || w.Requirements.Guarantee != spec.ExactlyOnce
	seq, err := w.write(ctx, msgs, &next, alone)
	w.failed = err != nil
	switch {
	case err == nil:
		w.seq, w.progress, w.doubt = seq, next, nil
		w.limit = min(2*w.limit, BatchMessages)
		w.wrote()
	case errors.Is(err, jetstream.ErrRefused):
		if alone { // a sink that is nearly full may have room for fewer
			w.limit = halved(len(msgs))
		}
	case !errors.Is(err, jetstream.ErrConflict) && !errors.Is(err, jetstream.ErrDenied) && w.doubt == nil:
		w.doubt = &before
	}
	return err
}

// write stores outputs and the marker for next as the guarantee has it, and returns the marker's sequence.
func (w *Writer) write(ctx context.Context, msgs []jetstream.Message, next *stored.CommitProgress, alone bool) (seq uint64, err error) {
	switch b := w.Sink.broker; w.Requirements.Guarantee {
	case spec.AtLeastOnce:
		if seq, err = b.Publish(ctx, w.Requirements.Stream, msgs...); err != nil {
			return 0, err
		}
		if next.Sink, err = w.Sink.extend(ctx, w.progress.Sink, seq); err != nil {
			return 0, err
		}
		return b.Publish(ctx, w.Control, w.marker(w.seq, next))
	case spec.AtMostOnce:
		if seq, err = b.Publish(ctx, w.Control, w.marker(w.seq, next)); err == nil {
			w.Retrier.Note("send to "+w.Requirements.Stream, b.Send(ctx, msgs))
		}
		return seq, err
	default:
		return w.Sink.append(ctx, append(msgs, w.marker(w.seq, next)), alone)
	}
}

// answerWithin is how long a write that is being tried again may outlive its run.
const answerWithin = 500 * time.Millisecond

// outliving returns a context that ends a little after ctx. A pipeline that waits
// for its sink is stopped without grace, and a refusal that it did not stay to
// hear would leave it in doubt of what the sink holds.
func outliving(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(answerWithin, cancel) })
	return longer, func() { stop(); cancel() }
}

// locate finds out where the marker stands, after a failed write or a sign that the sink has gone back.
func (w *Writer) locate(ctx context.Context) error {
	rewinds := w.Sink.rewinds.Load()
	if w.Requirements.Guarantee == spec.AtLeastOnce && rewinds != w.rewinds {
		if lost, err := w.Sink.WentBack(ctx, w.progress.Sink); lost || err != nil {
			return cmp.Or(err, ErrSinkWentBack)
		}
	}
	m, seq, err := w.read(ctx)
	if err != nil {
		return err
	}
	if m.Progress != nil && m.Nonce == w.Owner.Nonce && m.Progress.Outputs >= w.progress.Outputs {
		if seq > w.seq {
			w.doubt = nil
		}
		w.seq, w.progress = seq, *m.Progress
		w.wrote()
	} else if err := w.restore(ctx, &m, seq); err != nil {
		return err
	}
	w.rewinds = rewinds
	return nil
}

// restore puts this run's marker back in place of m, which is at seq, unless outputs have been lost with it.
// What was read may be stale. Only a write that builds on it proves it, so every way through here begins with one.
func (w *Writer) restore(ctx context.Context, m *stored.Marker, seq uint64) (err error) {
	exact, older := w.Requirements.Guarantee == spec.ExactlyOnce, m.Progress != nil && m.Identity == w.Owner.Identity && m.Generation == w.Generation
	if exact && older { // it says what the sink has kept, which the next run needs to know
		if _, err := w.Sink.broker.Publish(ctx, w.home(), w.marker(seq, m.Progress)); err != nil {
			return err
		}
		return cmp.Or(w.Confirm(ctx), ErrSinkWentBack)
	}
	if err := w.Sink.anchor(ctx, &w.Requirements); err != nil {
		return err
	}
	if seq, err = w.hold(ctx, seq); err != nil {
		return err
	}
	if m.Progress != nil && !older {
		return fatal.LostOutput("stream %s has lost results that it had acknowledged, or another set of hosts writes to it under this pipeline's name", w.home())
	}
	if exact {
		if err := w.checkWithoutMarker(ctx); err != nil {
			return err
		}
	}
	w.doubt = nil
	return w.rewrite(ctx, seq)
}

// checkWithoutMarker fails if the sink's contents may differ from this run's progress.
func (w *Writer) checkWithoutMarker(ctx context.Context) error {
	if err := w.Sink.CheckUnmarked(ctx, w.progress.Sink); err != nil || w.doubt == nil {
		return err
	}
	shed, err := w.Sink.shedSince(ctx, *w.doubt)
	if err == nil && shed {
		return fatal.LostOutput("a write to %s got no answer, and the stream has since removed what would show whether it was stored", w.home())
	}
	return err
}

// read returns the marker and its sequence, or zeros if there is none.
func (w *Writer) read(ctx context.Context) (m stored.Marker, seq uint64, err error) {
	msg, err := w.Sink.broker.Last(ctx, w.home(), output.MarkerSubject(w.home(), w.Pipeline))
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

// hold replaces the message at seq with a placeholder, then checks that this is still the newest run.
func (w *Writer) hold(ctx context.Context, seq uint64) (uint64, error) {
	seq, err := w.Sink.broker.Publish(ctx, w.home(), w.marker(seq, nil))
	if err != nil {
		return 0, err
	}
	return seq, w.Confirm(ctx)
}

func (w *Writer) marker(after uint64, p *stored.CommitProgress) jetstream.Message {
	return jetstream.Message{
		Subject: output.MarkerSubject(w.home(), w.Pipeline),
		Data:    store.Encode(stored.Marker{Version: stored.MarkerVersion, Owner: w.Owner, Generation: w.Generation, Progress: p}),
		Swap:    true,
		After:   after,
		Rollup:  w.Requirements.Guarantee == spec.ExactlyOnce,
	}
}

// home returns the stream that keeps the marker.
func (w *Writer) home() string {
	if w.Requirements.Guarantee == spec.ExactlyOnce {
		return w.Requirements.Stream
	}
	return w.Control
}
