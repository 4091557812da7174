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
	"github.com/wasmark/wasmark/host/internal/run/sharedconsumer"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// chunk is what a reader hands to the merge.
type chunk struct {
	messages []jetstream.Message
	through  jetstream.StreamPosition // nothing else of the source lies up to here
	err      error
}

// reader follows one source on its own goroutine, and replaces its consumer whenever that fails. It hands the merge
// nothing that lies beyond a loss.
type reader struct {
	*Source
	*Options
	index  int // of the source in its pipeline
	shared *sharedStream
	chunks chan chunk // holds one, which bounds the read-ahead
	// emptyThrough is a position up to which the merge has found nothing left to read. Without it, retention that removes
	// messages of other subjects would look like a loss.
	emptyThrough atomic.Pointer[jetstream.StreamPosition]
	pathEnd      jetstream.StreamPosition // how far an earlier run has read, if this one recovers
	created      atomic.Int64             // Binding.Created, or the later time that the same stream reports

	// The reader has a subscription to a shared consumer, or a dedicated consumer, or neither.
	subscription atomic.Pointer[sharedconsumer.Subscription]
	dedicated    jetstream.Consumer
	// interrupt ends a wait for the dedicated consumer, so that the reader can subscribe instead.
	interrupt      atomic.Pointer[context.CancelCauseFunc]
	delivered      bool         // the dedicated consumer has delivered a message
	dedicatedUntil atomic.Int64 // a reader that has fallen behind does not subscribe until then
	takesAll       bool         // it takes every sequence, so any jump is a loss

	after jetstream.StreamPosition // of the last message handed on
	// starting is true from a pipeline's start until the reader has got clear of the stream's oldest messages. A full
	// stream removes those all the time. So among the messages that were stored before the pipeline began, "earliest"
	// means the oldest that can still be fetched, and missing ones are no loss.
	starting atomic.Bool
	gotChunk bool // a chunk has come
}

// run hands chunks to the merge until ctx ends, or until one that has an error.
func (r *reader) run(ctx context.Context, wake chan<- struct{}) {
	defer r.closeConsumer()
	for {
		var c chunk
		err := fatal.Guard(func() error {
			c = r.next(ctx, wake)
			return nil
		})
		if err != nil {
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
		if r.dedicated == nil && r.subscription.Load() == nil {
			if err := r.Retrier.Do(ctx, "read "+r.Stream, func() error { return r.openConsumer(ctx) }); err != nil {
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
		r.closeConsumer()
		wakeup.Send(wake) // the merge has to probe a source that has no subscription
		switch {
		case errors.Is(err, sharedconsumer.ErrOverflow):
			r.dedicatedUntil.Store(time.Now().Add(minDedicatedTime).UnixNano())
		case !errors.Is(err, sharedconsumer.ErrRegroup):
			if err := retry.Sleep(ctx, reopenPause); err != nil {
				return chunk{err: err}
			}
		}
	}
}

func (r *reader) read(ctx context.Context) (chunk, error) {
	if subscription := r.subscription.Load(); subscription != nil {
		messages, through, err := subscription.Read(ctx)
		return chunk{messages: messages, through: through}, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r.interrupt.Store(&cancel)
	if r.delivered && r.mayShare(r.after.Seq) {
		return chunk{}, sharedconsumer.ErrRegroup
	}
	messages, err := r.dedicated.Read(ctx)
	if err != nil {
		return chunk{}, cmp.Or(context.Cause(ctx), err)
	}
	r.delivered = true
	return chunk{messages: messages, through: messages[len(messages)-1].Position()}, nil
}

func (r *reader) staysDedicated() bool { return time.Now().UnixNano() < r.dedicatedUntil.Load() }

func (r *reader) mayShare(after uint64) bool {
	return !r.staysDedicated() && r.shared.group.ShouldSubscribe(after)
}

const (
	reopenPause = 50 * time.Millisecond
	// minDedicatedTime is how long a reader that has fallen behind keeps a dedicated consumer, at least.
	minDedicatedTime = 10 * time.Second
	// Subscribed readers probe at multiples of this, so that their requests overlap and are shared.
	probeAlignment = 10 * time.Millisecond
)

// openConsumer checks that no input has been lost, and then gets a subscription or a dedicated consumer.
func (r *reader) openConsumer(ctx context.Context) error {
	r.after = r.after.Further(*r.emptyThrough.Load())
	reached := r.after.Further(r.pathEnd)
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
	err = r.subscribe(ctx, &info)
	if err == nil {
		// Check after the consumer exists. Otherwise the stream could be replaced between the check and the consumer's
		// creation.
		err = r.verifyHistory(ctx, reached)
	}
	if err != nil {
		r.closeConsumer()
	}
	return err
}

// subscribe gets the reader a subscription, or else a dedicated consumer.
func (r *reader) subscribe(ctx context.Context, info *jetstream.Info) (err error) {
	request := sharedconsumer.Request{Reader: r, Filters: r.filters(), After: r.after, Slow: r.staysDedicated()}
	if subscription := r.shared.group.Subscribe(request, info); subscription != nil {
		r.subscription.Store(subscription)
		return subscription.WaitReady(ctx)
	}
	r.dedicated, err = r.Broker.Consume(ctx, r.Stream, subject.Disjoint(r.Filters), r.after.Seq+1)
	if err != nil {
		r.shared.group.ReleaseDedicated()
		return err
	}
	if info.Last-r.after.Seq > sharedconsumer.MaxJoinDistance { // too far behind to subscribe soon
		r.dedicatedUntil.Store(time.Now().Add(minDedicatedTime).UnixNano())
	}
	return nil
}

func (r *reader) closeConsumer() {
	if r.dedicated != nil {
		r.dedicated.Close()
		r.dedicated, r.delivered = nil, false
		r.shared.group.ReleaseDedicated()
	}
	if subscription := r.subscription.Swap(nil); subscription != nil {
		subscription.Close()
	}
}

// dropUnwanted drops the messages that the consumer delivered but the source does not take.
func (r *reader) dropUnwanted(c *chunk) {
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
