package sharedconsumer

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// A subscription may always queue guaranteedQueueBytes. It may queue up to maxQueueBytes while its whole group has queued
// less than maxGroupBytes.
const (
	guaranteedQueueBytes = 32 << 10
	maxQueueBytes        = 4 << 20
	maxGroupBytes        = 128 << 20
	// messageOverhead is about what a queued message takes beside its text.
	messageOverhead = 128
)

// These errors end a subscription although nothing has failed. The reader should check the stream and subscribe again.
var (
	ErrOverflow = errors.New("the pipeline has fallen behind the others on its stream")
	ErrRegroup  = errors.New("the stream's readers are regrouping")
)

// Subscription is one reader's queue of messages from a shared consumer.
type Subscription struct {
	group    *Group
	reader   Reader
	filters  []string
	created  int64
	wake     chan struct{}
	caughtUp atomic.Bool // its consumer has caught up with the stream

	// The group's lock guards the fields below.
	consumer     *consumer                // nil while it waits for one, and after an error
	after        jetstream.StreamPosition // no message up to here is to be queued
	lastQueued   uint64                   // the sequence of the last message queued
	lastReported uint64                   // the sequence that the last Read returned as through
	queue        []jetstream.Message
	bytes        int
	readable     bool // Read has messages or progress to return
	err          error
}

func newSubscription(g *Group, r Request, created int64) *Subscription {
	return &Subscription{
		group: g, reader: r.Reader, filters: r.Filters, created: created, wake: make(chan struct{}, 1),
		after: r.After, lastQueued: r.After.Seq, lastReported: r.After.Seq,
	}
}

// CaughtUp reports whether the subscription's consumer has caught up with the stream.
func (s *Subscription) CaughtUp() bool { return s.caughtUp.Load() }

// through returns the position up to which every matching message has been queued.
func (s *Subscription) through() jetstream.StreamPosition {
	if s.consumer == nil {
		return s.after
	}
	return s.after.Further(s.consumer.position)
}

func (s *Subscription) full() bool {
	return s.bytes >= maxQueueBytes || s.bytes >= guaranteedQueueBytes && s.group.queuedBytes >= maxGroupBytes
}

func (s *Subscription) enqueue(m *jetstream.Message) {
	size := m.Size() + len(m.Subject) + messageOverhead
	s.queue, s.after, s.lastQueued = append(s.queue, *m), m.Position(), m.Seq
	s.bytes += size
	s.group.queuedBytes += size
	s.notifyProgress()
}

func (s *Subscription) notifyProgress() {
	if !s.readable {
		s.readable = true
		wakeup.Send(s.wake)
	}
}

// await waits until ready returns true or the subscription has ended. It calls ready under the lock.
func (s *Subscription) await(ctx context.Context, ready func() bool) error {
	g := s.group
	for {
		g.mu.Lock()
		ok, err := ready(), s.err
		g.mu.Unlock()
		switch {
		case ok:
			return nil
		case err != nil:
			return err
		}
		select {
		case <-s.wake:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// WaitReady waits until the broker has created the subscription's consumer.
func (s *Subscription) WaitReady(ctx context.Context) error {
	return s.await(ctx, func() bool { return s.consumer != nil && s.consumer.ready || s.after.Seq > s.lastReported })
}

// Read waits for messages or progress. No other matching message lies up to through. A subscription that has ended returns
// what it had queued before it returns its error.
func (s *Subscription) Read(ctx context.Context) (messages []jetstream.Message, through jetstream.StreamPosition, err error) {
	err = s.await(ctx, func() bool {
		readable := s.readable
		if readable {
			messages, through = s.queue, s.through()
			s.lastReported = through.Seq
			s.dropQueue()
		}
		return readable
	})
	return messages, through, err
}

func (s *Subscription) dropQueue() {
	s.group.queuedBytes -= s.bytes
	s.queue, s.bytes, s.readable = nil, 0, false
}

// SkipEmpty moves a position forward over the sequences that are known to hold no matching message.
func (s *Subscription) SkipEmpty(after jetstream.StreamPosition) jetstream.StreamPosition {
	g := s.group
	g.mu.Lock()
	defer g.mu.Unlock()
	if s.lastQueued > after.Seq {
		return after
	}
	return after.Further(s.through())
}

// unsubscribe ends the subscription, and has Read return cause.
func (s *Subscription) unsubscribe(cause error) {
	s.consumer.remove(s)
	s.err = cause
	s.notifyProgress()
}

// Close ends the subscription.
func (s *Subscription) Close() {
	g := s.group
	g.mu.Lock()
	defer g.mu.Unlock()
	s.dropQueue()
	if s.consumer != nil {
		s.consumer.remove(s)
	} else if i := slices.Index(g.waiting, s); i >= 0 {
		g.waiting = slices.Delete(g.waiting, i, i+1)
	}
}
