package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wasmark/wasmark/host/internal/spec"
	"github.com/wasmark/wasmark/host/internal/stream"
)

// Entry is an output on its way to the sink.
type Entry struct {
	Message stream.Message // with no subject, the output is only counted
	Tally   Tally          // of the outputs up to and with this one
	Route   *Route         // to the end of the step that gave it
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
//
// The weaker guarantees keep the same marker in the host's control stream, and
// write it after the outputs (at least once) or before them (at most once).
type Writer struct {
	Sink       *Sink
	Need       Need
	Control    string // the host's control stream
	Pipeline   string
	Owner      Owner
	Generation uint64
	Waits      *stream.Waits
	// Confirm fails with stream.ErrFenced if another run has started since this one.
	Confirm func(context.Context) error

	seq      uint64 // of the marker
	progress Progress
	limit    int // messages a batch, lowered while the broker refuses them

	failed bool // the marker may not be at seq
	// After a write whose outcome is unknown, doubt marks the sink as it was before.
	doubt *mark
}

// Claim makes this run the only one that can commit. It hands decide what the
// marker said, or nil, and stores the progress that decide returns. Unless
// usurp is set, it halts on a marker that was made from some other state.
func (w *Writer) Claim(ctx context.Context, usurp bool, decide func(found *Progress) (Progress, error)) (Progress, error) {
	err := w.Waits.Retry(ctx, "claim "+w.home(), func() error {
		m, seq, err := w.read(ctx)
		if err != nil {
			return err
		}
		if m.Lineage != w.Owner.Lineage && m.Generation >= w.Generation && !usurp {
			return stream.Lost("stream %s holds results of another pipeline named %s: two sets of hosts run it, or the host's own streams were removed",
				w.home(), w.Pipeline)
		}
		if err := w.Sink.anchor(ctx, &w.Need); err != nil {
			return err
		}
		if m.Lineage != w.Owner.Lineage || m.Generation != w.Generation || m.Progress == nil {
			m.Progress = nil
			if seq, err = w.hold(ctx, seq); err != nil {
				return err
			}
		}
		if w.progress, err = decide(m.Progress); err != nil {
			return err
		}
		w.seq, err = w.Sink.broker.Publish(ctx, w.home(), w.marker(seq, &w.progress))
		return err
	})
	w.limit = BatchMessages
	return w.progress, err
}

// Commit sends entries, which must follow those sent before, and waits until
// they are as safe as the guarantee makes them.
func (w *Writer) Commit(ctx context.Context, entries []Entry) error {
	return w.Waits.Retry(ctx, "write to "+w.Need.Stream, func() error {
		if w.failed {
			if err := w.locate(ctx); err != nil {
				return err
			}
		}
		for {
			for len(entries) > 0 && entries[0].Tally.Outputs <= w.progress.Outputs {
				entries = entries[1:]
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
func (w *Writer) Sent() (p Progress, sure bool) { return w.progress, w.doubt == nil }

// fit returns how many entries go into one batch with the marker.
func (w *Writer) fit(entries []Entry) int {
	bytes := 0
	for i := range entries {
		if bytes += entries[i].Message.Size(); i > 0 && (i+1 >= w.limit || bytes > batchBytes) {
			return i
		}
	}
	return len(entries)
}

func (w *Writer) send(ctx context.Context, entries []Entry) error {
	before, err := w.Sink.ready(ctx, &w.Need, w.failed)
	if err != nil {
		return err
	}
	last := &entries[len(entries)-1]
	next := Progress{Tally: last.Tally, Route: *last.Route}
	marker := w.marker(w.seq, &next)
	msgs := make([]stream.Message, 0, len(entries)+1)
	for i := range entries {
		m, t := entries[i].Message, entries[i].Tally
		if w.Need.Guarantee == spec.AtLeastOnce {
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
	var seq uint64
	switch b := w.Sink.broker; w.Need.Guarantee {
	case spec.AtLeastOnce:
		if _, err = b.Publish(ctx, w.Need.Stream, msgs...); err == nil {
			seq, err = b.Publish(ctx, w.Control, marker)
		}
	case spec.AtMostOnce:
		if seq, err = b.Publish(ctx, w.Control, marker); err == nil {
			w.Waits.Note("send to "+w.Need.Stream, b.Send(ctx, msgs))
		}
	default:
		// A batch fails as a whole, so after a failure this pipeline goes alone
		// and the others are not held up by its fault.
		seq, err = w.Sink.append(ctx, append(msgs, marker), w.failed || w.limit < BatchMessages)
	}

	if w.failed = err != nil; w.failed {
		if errors.Is(err, stream.ErrRefused) {
			w.limit = max(len(msgs)/2, 2)
		} else if !errors.Is(err, stream.ErrConflict) && !errors.Is(err, stream.ErrDenied) && w.doubt == nil {
			w.doubt = &before
		}
		return err
	}
	w.seq, w.progress, w.doubt = seq, next, nil
	w.limit = min(w.limit+w.limit/8+1, BatchMessages)
	return nil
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

// locate finds out where the marker stands after a failed write.
func (w *Writer) locate(ctx context.Context) error {
	m, seq, err := w.read(ctx)
	if err != nil {
		return err
	}
	if m.Progress != nil && m.Nonce == w.Owner.Nonce && m.Progress.Outputs >= w.progress.Outputs {
		if seq > w.seq {
			w.doubt = nil
		}
		w.seq, w.progress = seq, *m.Progress
		return nil
	}
	if err := w.Sink.anchor(ctx, &w.Need); err != nil {
		return err
	}
	// What was read may be stale. Only a write that builds on it proves it.
	if seq, err = w.hold(ctx, seq); err != nil {
		return err
	}
	if m.Progress != nil {
		return stream.Lost("stream %s has lost results that it had acknowledged, or another set of hosts writes to it under this pipeline's name", w.home())
	}
	if w.doubt != nil && w.Need.Guarantee == spec.ExactlyOnce {
		shed, err := w.Sink.shedSince(ctx, *w.doubt)
		if err != nil {
			return err
		}
		if shed {
			return stream.Lost("a write to %s got no answer, and the stream has since removed what would show whether it was stored", w.home())
		}
	}
	w.doubt = nil
	w.seq, err = w.Sink.broker.Publish(ctx, w.home(), w.marker(seq, &w.progress))
	return err
}

// read returns the marker and its sequence, or zeros if there is none.
func (w *Writer) read(ctx context.Context) (m Marker, seq uint64, err error) {
	msg, err := w.Sink.broker.Last(ctx, w.home(), MarkerSubject(w.home(), w.Pipeline))
	switch {
	case errors.Is(err, stream.ErrNoMessage):
		return m, 0, nil
	case errors.Is(err, stream.ErrNoStream):
		_, cause := w.Sink.ready(ctx, &w.Need, true)
		return m, 0, cmp.Or(cause, err)
	case err == nil:
		err = stream.Decode(&msg, MarkerVersion, &m)
	}
	if err == nil && m.Lineage == w.Owner.Lineage && m.Epoch > w.Owner.Epoch {
		err = stream.ErrFenced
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

func (w *Writer) marker(after uint64, p *Progress) stream.Message {
	return stream.Message{
		Subject: MarkerSubject(w.home(), w.Pipeline),
		Data:    stream.Encode(Marker{Version: MarkerVersion, Owner: w.Owner, Generation: w.Generation, Progress: p}),
		Swap:    true,
		After:   after,
		Rollup:  w.Need.Guarantee == spec.ExactlyOnce,
	}
}

// home returns the stream that keeps the marker.
func (w *Writer) home() string {
	if w.Need.Guarantee == spec.ExactlyOnce {
		return w.Need.Stream
	}
	return w.Control
}
