package intake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/wasmark/wasmark/host/internal/stream"
)

// chunk is what a reader hands to the merge.
type chunk struct {
	messages []stream.Message
	through  uint64 // nothing else of the source lies up to this sequence
	err      error
}

// reader follows one source through any number of consumers, and hands on
// nothing that lies beyond a loss.
type reader struct {
	*Source
	*Options
	hub    *hub
	chunks chan chunk // holds one, which bounds the read-ahead
	// clear is a sequence up to which the merge has found nothing left to read.
	// Without it, retention passing over other subjects would look like a loss.
	clear atomic.Uint64

	// It has a seat in a shared pass, or a consumer of its own, or neither.
	seat atomic.Pointer[seat]
	feed stream.Feed
	// recall ends a wait for its own consumer, so that it asks for a seat.
	recall     atomic.Pointer[context.CancelCauseFunc]
	delivered  bool         // by that consumer
	aloneUntil atomic.Int64 // after it has fallen behind
	gapless    bool         // it takes every sequence, so any jump is a loss

	after uint64 // the last sequence handed on
	// settling holds at a pipeline's start, until the reader is clear of the
	// stream's oldest end. A full stream sheds messages there all the time, so of
	// those that it held before the pipeline, "earliest" is whatever can be had.
	settling atomic.Bool
	begun    bool // a chunk has come
}

func (r *reader) run(ctx context.Context, wake chan<- struct{}) {
	defer r.hangUp()
	for {
		var c chunk
		if r.feed == nil && r.seat.Load() == nil {
			c.err = r.Waits.Retry(ctx, "read "+r.Stream, func() error { return r.dial(ctx) })
		}
		if c.err == nil {
			var err error
			if c, err = r.read(ctx); err != nil {
				r.Log.Debug("reopening the consumer", "stream", r.Stream, "cause", err)
				r.hangUp()
				stream.Signal(wake) // the merge watches a source without a seat by itself
				if errors.Is(err, errOverflow) {
					r.aloneUntil.Store(time.Now().Add(aloneFor).UnixNano())
				} else if !errors.Is(err, errRegroup) && stream.Sleep(ctx, redialPause) != nil {
					return
				}
				continue
			}
			c = r.check(ctx, c)
		}
		select {
		case r.chunks <- c:
		case <-ctx.Done():
			return
		}
		if stream.Signal(wake); c.err != nil {
			return
		}
	}
}

func (r *reader) read(ctx context.Context) (chunk, error) {
	if seat := r.seat.Load(); seat != nil {
		return seat.read(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r.recall.Store(&cancel)
	if r.delivered && r.mayShare(r.after) {
		return chunk{}, errRegroup
	}
	messages, err := r.feed.Read(ctx)
	if err != nil {
		return chunk{}, cmp.Or(context.Cause(ctx), err)
	}
	r.delivered = true
	return chunk{messages: messages, through: messages[len(messages)-1].Seq}, nil
}

func (r *reader) overflowed() bool { return time.Now().UnixNano() < r.aloneUntil.Load() }

func (r *reader) mayShare(after uint64) bool { return !r.overflowed() && r.hub.welcomes(after) }

const (
	redialPause = 50 * time.Millisecond
	// aloneFor is the least time that a reader which has lost its seat stays away.
	aloneFor = 10 * time.Second
	// Seated readers look at their stream on this beat, so that their questions merge.
	lookBeat = 10 * time.Millisecond
	// A leader that has just been deposed may answer with an old state, for
	// about as long as an election takes.
	deposedFor = 10 * time.Second
	// unread is a sequence that no stream reaches, for a look that checks only the stream's identity.
	unread = math.MaxUint64 - 1
)

func (r *reader) dial(ctx context.Context) error {
	r.after = max(r.after, r.clear.Load())
	info, err := r.inspect(ctx, r.after)
	if err == nil && info.Last < r.after {
		if err = stream.Sleep(ctx, deposedFor); err == nil {
			info, err = r.inspect(ctx, r.after)
		}
	}
	if err != nil {
		return err
	}
	if info.Last < r.after {
		return stream.Lost("source stream %s ends at sequence %d, but the pipeline has read up to %d: the broker lost messages that it had stored",
			r.Stream, info.Last, r.after)
	}
	if err := r.reachable(ctx, r.Broker, &info, r.after); err != nil {
		return err
	}
	r.gapless = r.whole(&info) && (!info.Sparse || info.PerSubject > 0)
	if seat := r.hub.admit(r, &info); seat != nil {
		r.seat.Store(seat)
		if err = seat.placed(ctx); err != nil {
			r.hangUp()
		}
		return err
	}
	if r.feed, err = r.Broker.Consume(ctx, r.Stream, stream.Disjoint(r.Filters), r.after+1); err != nil {
		r.hub.count(&r.hub.alone, -1)
		return err
	}
	r.feed.Pace(r.Fetching)
	if info.Last-r.after > near { // there is no use in asking for a seat again at once
		r.aloneUntil.Store(time.Now().Add(aloneFor).UnixNano())
	}
	// The consumer may be on a stream that was recreated a moment ago.
	if _, err = r.inspect(ctx, unread); err != nil {
		r.hangUp()
	}
	return err
}

func (r *reader) hangUp() {
	if r.feed != nil {
		r.feed.Close()
		r.feed, r.delivered = nil, false
		r.hub.count(&r.hub.alone, -1)
	}
	if seat := r.seat.Swap(nil); seat != nil {
		seat.close()
	}
}

// inspect looks at the stream and checks that all after a sequence is still there.
func (r *reader) inspect(ctx context.Context, after uint64) (stream.Info, error) {
	info, err := r.hub.info(ctx)
	if err != nil {
		return info, err
	}
	return info, r.verify(&info, r.needsAfter(after))
}

// needsAfter returns the sequence beyond which a reader at after must get every message.
func (r *reader) needsAfter(after uint64) uint64 {
	if r.settling.Load() {
		after = max(after, r.Binding.Origin)
	}
	return max(after, r.clear.Load())
}

// check vets delivered messages. A consumer passes over removed
// messages as silently as over other subjects, so a jump in the sequences is
// harmless only if the stream, asked afterwards, still reaches back to it.
func (r *reader) check(ctx context.Context, c chunk) chunk {
	messages := c.messages
	floor, err := r.settle(ctx)
	if err != nil {
		return chunk{through: r.after, err: err}
	}
	// A pass has made sure of that already.
	if i, after := r.firstJump(messages, floor); i >= 0 && (r.feed != nil || r.gapless) {
		c.err = r.Waits.Retry(ctx, "read "+r.Stream, func() error {
			info, err := r.inspect(ctx, after)
			if err != nil || info.Sparse && info.PerSubject == 0 || !r.whole(&info) {
				return err
			}
			if i, after := r.firstJump(messages, r.Binding.Origin); i >= 0 {
				cause := "it was deleted, expired, or purged with its subject"
				if info.PerSubject > 0 {
					cause = fmt.Sprintf("it keeps only %d messages per subject", info.PerSubject)
				}
				return stream.Lost("source stream %s no longer holds sequence %d, which the pipeline had not read: %s", r.Stream, after+1, cause)
			}
			return nil
		})
		if c.err != nil {
			messages, c.through = messages[:i], after
		}
	}
	r.after = c.through
	c.messages = messages
	r.sift(&c)
	return c
}

// settle returns the sequence up to which messages may be missing from the chunk that has just come.
func (r *reader) settle(ctx context.Context) (floor uint64, err error) {
	switch {
	case !r.settling.Load():
		return 0, nil
	case r.after >= r.Binding.Origin:
		r.settling.Store(false)
	case r.begun: // the first chunk is a single message
		err = r.Waits.Retry(ctx, "read "+r.Stream, func() error {
			info, err := r.inspect(ctx, r.after)
			r.settling.Store(err != nil || info.First > r.after)
			return err
		})
	}
	if r.begun = true; r.settling.Load() {
		floor = r.Binding.Origin
	}
	return floor, err
}

// firstJump finds the first message that does not directly follow the one
// before, leaving out jumps that end by floor. It returns -1 if there is none.
func (r *reader) firstJump(messages []stream.Message, floor uint64) (index int, after uint64) {
	after, floor = r.after, max(floor, r.clear.Load())
	for i := range messages {
		if after = max(after, floor); messages[i].Seq > after+1 {
			return i, after
		}
		after = messages[i].Seq
	}
	return -1, 0
}

// sift drops what the consumer delivered but the source does not take.
func (r *reader) sift(c *chunk) {
	kept := 0
	for i := range c.messages {
		m := &c.messages[i]
		ok, err := r.takes(m)
		if err != nil {
			c.through, c.err = m.Seq-1, err
			break
		}
		if ok {
			if kept != i {
				c.messages[kept] = *m
			}
			kept++
		}
	}
	c.messages = c.messages[:kept]
}

// horizon is what the broker says lies ahead of a sequence.
type horizon struct {
	now    int64
	last   uint64
	behind bool // a message of the source is yet to be delivered
}

// look asks the broker whether anything follows a sequence. It runs on the merge's goroutine.
func (r *reader) look(ctx context.Context, after uint64) (horizon, error) {
	seat := r.seat.Load()
	if seat != nil {
		if err := stream.Sleep(ctx, time.Until(time.Now().Truncate(lookBeat).Add(lookBeat))); err != nil {
			return horizon{}, err
		}
	}
	info, err := r.inspect(ctx, unread)
	if err != nil {
		return horizon{}, err
	}
	h := horizon{now: info.Now, last: info.Last}
	if info.Last < after {
		return h, fmt.Errorf("stream %s ends at %d, before %d", r.Stream, info.Last, after)
	}
	if seat != nil {
		after = seat.clearTo(after)
	}
	if after < info.Last {
		if h.behind, err = r.pending(ctx, r.Broker, after, info.Last); err != nil || h.behind {
			return h, err
		}
		if _, err = r.inspect(ctx, after); err != nil {
			return h, err
		}
	}
	r.clear.Store(info.Last)
	if recall := r.recall.Load(); seat == nil && recall != nil && r.mayShare(info.Last) {
		(*recall)(errRegroup)
	}
	return h, nil
}
