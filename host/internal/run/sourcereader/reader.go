package sourcereader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// chunk is what a reader hands to the merge.
type chunk struct {
	messages []jetstream.Message
	through  jetstream.StreamPosition // nothing else of the source lies up to here
	err      error
}

// reader follows one source through any number of consumers, and hands on
// nothing that lies beyond a loss.
type reader struct {
	*Source
	*Options
	input  int // the source's index
	hub    *hub
	chunks chan chunk // holds one, which bounds the read-ahead
	// clear is a position up to which the merge has found nothing left to read.
	// Without it, retention passing over other subjects would look like a loss.
	clear    atomic.Pointer[jetstream.StreamPosition]
	routeEnd jetstream.StreamPosition // how far an earlier run has read, if this one recovers
	created  atomic.Int64             // Binding.Created, or the later time that the same stream reports

	// It has a seat in a shared pass, or a consumer of its own, or neither.
	seat atomic.Pointer[seat]
	feed jetstream.Consumer
	// recall ends a wait for its own consumer, so that it asks for a seat.
	recall     atomic.Pointer[context.CancelCauseFunc]
	delivered  bool         // by that consumer
	aloneUntil atomic.Int64 // after it has fallen behind
	takesAll   bool         // it takes every sequence, so any jump is a loss

	after jetstream.StreamPosition // of the last message handed on
	// settling holds at a pipeline's start, until the reader is clear of the
	// stream's oldest end. A full stream sheds messages there all the time, so of
	// those that it held before the pipeline, "earliest" is whatever can be had.
	settling atomic.Bool
	begun    bool // a chunk has come
}

// run hands chunks to the merge until ctx ends, or until one that has an error.
func (r *reader) run(ctx context.Context, wake chan<- struct{}) {
	defer r.hangUp()
	for {
		var c chunk
		if err := fatal.Guard(func() error { c = r.next(ctx, wake); return nil }); err != nil {
			c.err = err
		}
		select {
		case r.chunks <- c:
		case <-ctx.Done():
			return
		}
		wakeup.Send(wake)
		if c.err != nil {
			return
		}
	}
}

// next waits for a chunk, and opens a new consumer whenever one fails.
func (r *reader) next(ctx context.Context, wake chan<- struct{}) chunk {
	for {
		if r.feed == nil && r.seat.Load() == nil {
			if err := r.Retrier.Do(ctx, "read "+r.Stream, func() error { return r.dial(ctx) }); err != nil {
				return chunk{err: err}
			}
		}
		c, err := r.read(ctx)
		switch {
		case err == nil:
			return r.check(ctx, c)
		case fatal.As(err) != nil:
			return chunk{err: err}
		}
		r.Log.Debug("reopening the consumer", "stream", r.Stream, "cause", err)
		r.hangUp()
		wakeup.Send(wake) // the merge watches a source without a seat by itself
		if errors.Is(err, errOverflow) {
			r.aloneUntil.Store(time.Now().Add(aloneFor).UnixNano())
		} else if !errors.Is(err, errRegroup) && retry.Sleep(ctx, redialPause) != nil {
			return chunk{err: context.Cause(ctx)}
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
	if r.delivered && r.mayShare(r.after.Seq) {
		return chunk{}, errRegroup
	}
	messages, err := r.feed.Read(ctx)
	if err != nil {
		return chunk{}, cmp.Or(context.Cause(ctx), err)
	}
	r.delivered = true
	return chunk{messages: messages, through: messages[len(messages)-1].Position()}, nil
}

func (r *reader) overflowed() bool { return time.Now().UnixNano() < r.aloneUntil.Load() }

func (r *reader) mayShare(after uint64) bool { return !r.overflowed() && r.hub.welcomes(after) }

const (
	redialPause = 50 * time.Millisecond
	// aloneFor is the least time that a reader which has lost its seat stays away.
	aloneFor = 10 * time.Second
	// Seated readers look at their stream on this beat, so that their questions merge.
	lookBeat = 10 * time.Millisecond
)

func (r *reader) dial(ctx context.Context) error {
	r.after = r.after.Further(*r.clear.Load())
	reached := r.after.Further(r.routeEnd)
	info, err := r.inspect(ctx, r.after)
	if err == nil && info.Mirror == nil {
		info, err = jetstream.ConfirmEnd(ctx, info, reached.Seq, func() (jetstream.Info, error) { return r.inspect(ctx, r.after) })
	}
	switch {
	case err != nil:
		return err
	case info.Last < reached.Seq && info.Mirror != nil:
		return fmt.Errorf("the mirror has yet to fetch the messages up to sequence %d from %s again", reached.Seq, info.Mirror.Origin)
	case info.Last < reached.Seq:
		return r.wentBack(&info, reached)
	}
	if err := r.reachable(ctx, r.Broker, &info, r.after.Seq); err != nil {
		return err
	}
	if err := r.checkNext(ctx, &info, r.after.Seq); err != nil {
		return err
	}
	r.takesAll = r.gapless(&info)
	if err = r.subscribe(ctx, &info); err == nil {
		// Only now, or the stream could be replaced between the check and the making of the consumer.
		err = r.prove(ctx, reached)
	}
	if err != nil {
		r.hangUp()
	}
	return err
}

// subscribe gets the reader a seat, or a consumer of its own.
func (r *reader) subscribe(ctx context.Context, info *jetstream.Info) (err error) {
	if seat := r.hub.admit(r, info); seat != nil {
		r.seat.Store(seat)
		return seat.placed(ctx)
	}
	if r.feed, err = r.Broker.Consume(ctx, r.Stream, subject.Disjoint(r.Filters), r.after.Seq+1); err != nil {
		r.hub.count(&r.hub.alone, -1)
		return err
	}
	if info.Last-r.after.Seq > near { // there is no use in asking for a seat again at once
		r.aloneUntil.Store(time.Now().Add(aloneFor).UnixNano())
	}
	return nil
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

// sift drops what the consumer delivered but the source does not take.
func (r *reader) sift(c *chunk) {
	kept := 0
	for i := range c.messages {
		m := &c.messages[i]
		ok, err := r.takes(m)
		if err != nil {
			c.through, c.err = jetstream.StreamPosition{}, err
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
