// Package sharedconsumer lets the readers of one stream share a few JetStream consumers.
//
// Every consumer slows down publishing to its stream, and by default a stream takes only a thousand of them. So when
// several readers follow one stream, one consumer reads all of it and dispatches each message to the subscriptions
// whose filters match. A shared consumer waits for no reader. A reader that falls behind loses its subscription, and
// uses a dedicated consumer until it has caught up.
package sharedconsumer

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// MaxJoinDistance is how many sequences a shared consumer may have to read before it reaches a new subscription's
// position. That is a second or two of work.
const MaxJoinDistance = 1 << 20

const (
	// maxDedicated limits the dedicated consumers on a shared stream. Further readers that are behind catch up together.
	maxDedicated = 32
	// caughtUpLag is how many sequences a reader may trail the shared consumers and still count as caught up.
	caughtUpLag = 1 << 14
	// maxStartDelay is the longest that waiting subscriptions let an earlier consumer catch up before they get their own.
	maxStartDelay = 3 * time.Second
)

// Stream is the stream that a Group reads.
type Stream interface {
	// Consume starts a consumer of every subject, from a sequence on.
	Consume(ctx context.Context, from uint64) (jetstream.Consumer, error)
	// Info describes the stream as it was at some moment during the call.
	Info(ctx context.Context) (jetstream.Info, error)
	// ProgressLimits returns how much time, and how many sequences, may pass before a reader that gets no messages has
	// to be told how far the stream has been read. Zero sequences means any number.
	ProgressLimits() (time.Duration, uint64)
}

// Reader says which messages a subscriber cannot do without. Its methods are called under the group's lock.
type Reader interface {
	// NeedsAfter returns the sequence beyond which the reader, being at after, must get every message.
	NeedsAfter(after uint64) uint64
	// MayLackNext reports whether the reader needs the message that follows after, and the stream may have removed it.
	MayLackNext(info *jetstream.Info, after uint64) bool
}

// Request is what a reader subscribes to.
type Request struct {
	Reader  Reader
	Filters []string
	After   jetstream.StreamPosition
	// Slow says that the reader has recently fallen behind, and so had better use a dedicated consumer.
	Slow bool
}

// Group is all the readers of one stream on one host, with the consumers that they share.
type Group struct {
	stream    Stream
	shareFrom int

	mu          sync.Mutex
	members     int
	dedicated   int // members that have a consumer of their own
	queuedBytes int // in all subscriptions
	consumers   []*consumer
	waiting     []*Subscription // those that have no consumer yet, oldest first
	startTimer  *time.Timer
	nextStart   time.Time // no consumer starts before this
}

// NewGroup returns a group that shares consumers while it has at least shareFrom members.
func NewGroup(stream Stream, shareFrom int) *Group {
	return &Group{stream: stream, shareFrom: shareFrom}
}

// Join counts a new reader of the stream.
func (g *Group) Join() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members++
}

// Leave undoes Join, and reports whether the group is now empty.
func (g *Group) Leave() (empty bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members--
	return g.members == 0
}

// ReleaseDedicated says that a reader no longer uses the dedicated consumer that Subscribe told it to use.
func (g *Group) ReleaseDedicated() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.dedicated--
}

func (g *Group) sharing() bool { return g.members >= g.shareFrom }

// Subscribe returns a subscription to the stream that info describes. If it returns nil, the reader must use a dedicated
// consumer, and call ReleaseDedicated when it is done with that.
func (g *Group) Subscribe(r Request, info *jetstream.Info) *Subscription {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := newSubscription(g, r, info.Created)
	c := g.consumerFor(s)
	if !g.sharing() || g.dedicated < maxDedicated && (r.Slow || c == nil && info.Last-r.After.Seq > MaxJoinDistance) {
		g.dedicated++
		return nil
	}
	if c != nil {
		c.add(s)
	} else {
		g.waiting = append(g.waiting, s)
		g.scheduleStart()
	}
	return s
}

// ShouldSubscribe reports whether a reader whose dedicated consumer has reached a sequence should subscribe now.
func (g *Group) ShouldSubscribe(after uint64) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.sharing() && !slices.ContainsFunc(g.consumers, func(c *consumer) bool { return c.position.Seq > after+caughtUpLag })
}

// consumerFor returns the consumer that will reach a subscription's next message soonest, or nil.
func (g *Group) consumerFor(s *Subscription) (best *consumer) {
	for _, c := range g.consumers {
		at := c.position.Seq
		if c.created == s.created && at <= s.after.Seq && s.after.Seq-at <= MaxJoinDistance && (best == nil || at > best.position.Seq) {
			best = c
		}
	}
	return best
}

// scheduleStart sets the timer that starts a consumer for the waiting subscriptions.
func (g *Group) scheduleStart() {
	switch wait := time.Until(g.nextStart); {
	case len(g.waiting) == 0:
	case g.startTimer == nil:
		g.startTimer = time.AfterFunc(wait, g.startIfDue)
	default:
		g.startTimer.Reset(wait)
	}
}

// startIfDue runs when that timer fires. A panic in it fails the waiting subscriptions, and not the host.
func (g *Group) startIfDue() {
	g.mu.Lock()
	defer g.mu.Unlock()
	defer g.scheduleStart()
	if len(g.waiting) == 0 || time.Now().Before(g.nextStart) {
		return
	}
	waiting := slices.Clone(g.waiting)
	err := fatal.Guard(func() error {
		g.startForWaiting()
		return nil
	})
	if err != nil {
		g.waiting = nil
		for _, s := range waiting {
			s.err = err
			s.notifyProgress()
		}
	}
}

// startForWaiting starts one consumer for the subscription that has waited longest and all that are near it. After a
// restart, thousands of pipelines therefore recover through a few consumers.
func (g *Group) startForWaiting() {
	created, first := g.waiting[0].created, g.waiting[0].after.Seq
	var nearby []*Subscription
	from := first
	g.waiting = slices.DeleteFunc(g.waiting, func(s *Subscription) bool {
		together := s.created == created && max(s.after.Seq, first)-min(s.after.Seq, first) <= MaxJoinDistance
		if together {
			nearby, from = append(nearby, s), min(from, s.after.Seq)
		}
		return together
	})
	c := g.startConsumer(created, from)
	for _, s := range nearby {
		c.add(s)
	}
	g.nextStart = c.began.Add(maxStartDelay)
}
