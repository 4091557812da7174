package intake

import (
	"context"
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
	chunks chan chunk // holds one, which bounds the read-ahead
	reach  atomic.Pointer[Reach]
	// clear is a sequence up to which the merge has found nothing left to read.
	// Without it, retention passing over other subjects would look like a loss.
	clear atomic.Uint64

	feed  stream.Feed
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
		c.err = r.Waits.Retry(ctx, "read "+r.Stream, func() error {
			if r.feed != nil {
				return nil
			}
			return r.dial(ctx)
		})
		if c.err == nil {
			messages, err := r.feed.Read(ctx)
			if err != nil {
				r.Log.Debug("reopening the consumer", "stream", r.Stream, "cause", err)
				r.hangUp()
				if stream.Sleep(ctx, redialPause) != nil {
					return
				}
				continue
			}
			c = r.check(ctx, messages)
		}
		select {
		case r.chunks <- c:
		case <-ctx.Done():
			return
		}
		select {
		case wake <- struct{}{}:
		default:
		}
		if c.err != nil {
			return
		}
	}
}

const (
	redialPause = 50 * time.Millisecond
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
	if r.feed, err = r.Broker.Consume(ctx, r.Stream, stream.Disjoint(r.Filters), r.after+1); err != nil {
		return err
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
		r.feed = nil
	}
}

// inspect looks at the stream and checks that all after a sequence is still there.
func (r *reader) inspect(ctx context.Context, after uint64) (stream.Info, error) {
	info, err := r.info(ctx, r.Broker)
	if err != nil {
		return info, err
	}
	r.reach.Store(new(reachOf(&info)))
	if r.settling.Load() {
		after = max(after, r.Binding.Origin)
	}
	return info, r.verify(&info, max(after, r.clear.Load()))
}

// check makes a chunk of delivered messages. A consumer passes over removed
// messages as silently as over other subjects, so a jump in the sequences is
// harmless only if the stream, asked afterwards, still reaches back to it.
func (r *reader) check(ctx context.Context, messages []stream.Message) chunk {
	c := chunk{through: messages[len(messages)-1].Seq}
	floor, err := r.settle(ctx)
	if err != nil {
		return chunk{through: r.after, err: err}
	}
	if i, after := r.firstJump(messages, floor); i >= 0 {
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
	info, err := r.inspect(ctx, unread)
	if err != nil {
		return horizon{}, err
	}
	h := horizon{now: info.Now, last: info.Last}
	if info.Last < after {
		return h, fmt.Errorf("stream %s ends at %d, before %d", r.Stream, info.Last, after)
	}
	if info.Last == after {
		return h, nil
	}
	if h.behind, err = r.pending(ctx, r.Broker, after, info.Last); err != nil || h.behind {
		return h, err
	}
	if _, err = r.inspect(ctx, after); err == nil {
		r.clear.Store(info.Last)
	}
	return h, err
}
