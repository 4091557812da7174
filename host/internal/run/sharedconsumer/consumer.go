package sharedconsumer

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// consumer reads a whole stream and dispatches it to its subscriptions. It never retries, and never decides that input is
// lost. When anything may be wrong it ends the subscriptions concerned, and each reader checks the stream for itself
// before it subscribes again. A consumer that catches up with another hands its subscriptions over.
type consumer struct {
	group   *Group
	created int64
	began   time.Time
	stop    context.CancelFunc

	// The group's lock guards the fields below.
	position      jetstream.StreamPosition // of the last message dispatched
	ready         bool                     // the broker has created the consumer
	catchUpTo     uint64                   // the stream's last sequence at that time
	caughtUp      bool                     // position has reached catchUpTo
	subscriptions map[*Subscription]int    // each with its batch for progress notices
	byFilter      subject.Trie[*Subscription]
	matches       []*Subscription // a buffer for dispatch
	notifiedAt    uint64          // the sequence at which all subscriptions were last notified
}

const (
	// dispatchSlice is how many messages are dispatched before the lock is released.
	dispatchSlice = 256
	// Progress notices are staggered over this many batches of subscriptions, because each notice causes a state write.
	notifyBatches = 16
)

func (g *Group) startConsumer(created int64, after uint64) *consumer {
	ctx, stop := context.WithCancel(context.Background())
	c := &consumer{
		group: g, created: created, began: time.Now(), stop: stop,
		position: jetstream.StreamPosition{Seq: after}, notifiedAt: after, subscriptions: map[*Subscription]int{},
	}
	g.consumers = append(g.consumers, c)
	for _, task := range []func(context.Context) error{func(ctx context.Context) error { return c.read(ctx, after) }, c.watch} {
		go func() {
			err := fatal.Guard(func() error { return task(ctx) })
			g.mu.Lock()
			defer g.mu.Unlock()
			c.closeAll(err)
		}()
	}
	return c
}

func (c *consumer) add(s *Subscription) {
	s.consumer, c.subscriptions[s] = c, rand.IntN(notifyBatches)
	s.caughtUp.Store(c.caughtUp)
	for _, filter := range s.filters {
		c.byFilter.Add(filter, s)
	}
	wakeup.Send(s.wake)
}

// remove takes a subscription away, and stops the consumer if that was its last.
func (c *consumer) remove(s *Subscription) {
	s.after, s.consumer = s.through(), nil
	for _, filter := range s.filters {
		c.byFilter.Remove(filter, s)
	}
	delete(c.subscriptions, s)
	if len(c.subscriptions) == 0 {
		c.stop()
		c.markCaughtUp()
		c.group.consumers = slices.DeleteFunc(c.group.consumers, func(other *consumer) bool { return other == c })
	}
}

func (c *consumer) closeAll(cause error) {
	for s := range c.subscriptions {
		s.unsubscribe(cause)
	}
}

// markCaughtUp notes that the consumer has caught up, which lets the next one start early. That one still waits as long as
// this one took, so that catching up takes at most half of the time.
func (c *consumer) markCaughtUp() {
	if c.caughtUp {
		return
	}
	c.caughtUp = true
	for s := range c.subscriptions {
		s.caughtUp.Store(true)
		s.notifyProgress()
	}
	next := time.Now().Add(time.Since(c.began))
	if next.Before(c.group.nextStart) && c.group.nextStart.Equal(c.began.Add(maxStartDelay)) {
		c.group.nextStart = next
		c.group.scheduleStart()
	}
}

// info describes the stream, and fails if it is no longer the one that the readers subscribed to.
func (c *consumer) info(ctx context.Context) (jetstream.Info, error) {
	info, err := c.group.stream.Info(ctx)
	if err == nil && info.Created != c.created {
		err = errors.New("the stream has been created again")
	}
	return info, err
}

func (c *consumer) read(ctx context.Context, after uint64) error {
	inner, err := c.group.stream.Consume(ctx, after+1)
	if err != nil {
		return err
	}
	defer inner.Close()
	info, err := c.info(ctx)
	if err != nil {
		return err
	}
	c.begin(&info)
	for {
		messages, err := inner.Read(ctx)
		if err != nil {
			return err
		}
		// The broker skips removed messages silently. After a jump in the sequences, ask where the stream starts now, to
		// learn whether retention removed messages that a reader needs.
		last := messages[len(messages)-1].Seq
		if last-after != uint64(len(messages)) {
			info, err = c.info(ctx)
			if err != nil {
				return err
			}
		}
		for slice := range slices.Chunk(messages, dispatchSlice) {
			c.dispatch(slice, info.First)
		}
		after = last
	}
}

func (c *consumer) begin(info *jetstream.Info) {
	c.group.mu.Lock()
	defer c.group.mu.Unlock()
	c.ready, c.catchUpTo = true, info.Last
	if c.position.Seq >= c.catchUpTo || info.Msgs == 0 {
		c.markCaughtUp()
	}
	for s := range c.subscriptions {
		wakeup.Send(s.wake)
	}
}

// dispatch queues messages for the subscriptions that match. The stream's oldest sequence is first.
func (c *consumer) dispatch(messages []jetstream.Message, first uint64) {
	c.group.mu.Lock()
	defer c.group.mu.Unlock()
	from := c.position.Seq
	for i := range messages {
		m := &messages[i]
		c.unsubscribeBefore(min(first, m.Seq))
		c.matches = c.byFilter.Match(c.matches[:0], m.Subject)
		if len(c.matches) > 0 {
			m.Data = bytes.Clone(m.Data) // otherwise a few queued messages would pin a whole read buffer
		}
		for _, s := range c.matches {
			switch {
			case s.consumer != c || m.Seq <= s.after.Seq: // another of its filters has matched already, or it starts later
			case s.full():
				s.unsubscribe(ErrOverflow)
			default:
				s.enqueue(m)
			}
		}
		c.position = m.Position()
	}
	if c.position.Seq >= c.catchUpTo {
		c.markCaughtUp()
	}
	if _, limit := c.group.stream.ProgressLimits(); limit > 0 && c.position.Seq-c.notifiedAt >= limit {
		c.notifiedAt = c.position.Seq
		c.notifyProgress(func(int) bool { return true })
	}
	c.mergeIntoOvertaken(from)
}

// unsubscribeBefore ends the subscriptions that may need a message which lies before first and was never dispatched.
func (c *consumer) unsubscribeBefore(first uint64) {
	if first <= c.position.Seq+1 {
		return
	}
	for s := range c.subscriptions {
		if s.reader.NeedsAfter(s.through().Seq)+1 < first {
			s.unsubscribe(ErrRegroup)
		}
	}
}

func (c *consumer) notifyProgress(batch func(int) bool) {
	for s, n := range c.subscriptions {
		if batch(n) && s.through().Seq > s.lastReported {
			s.notifyProgress()
		}
	}
}

// mergeIntoOvertaken hands the subscriptions to another consumer, if this one has reached it since sequence from.
func (c *consumer) mergeIntoOvertaken(from uint64) {
	i := slices.IndexFunc(c.group.consumers, func(other *consumer) bool {
		at := other.position.Seq
		return other != c && other.ready && other.created == c.created && from <= at && at <= c.position.Seq
	})
	if i < 0 {
		return
	}
	other, caughtUp := c.group.consumers[i], c.caughtUp
	if caughtUp {
		other.markCaughtUp()
	}
	for s := range c.subscriptions {
		c.remove(s)
		other.add(s)
		if !caughtUp {
			s.notifyProgress()
		}
	}
}

// watch does for all subscriptions what a reader with a dedicated consumer does by probing. It reports progress to readers
// that get no messages, so that retention does not overtake their positions. It also notices a loss that no message
// follows.
func (c *consumer) watch(ctx context.Context) error {
	var before uint64
	for batch := 0; ; batch = (batch + 1) % notifyBatches {
		interval, _ := c.group.stream.ProgressLimits()
		if err := retry.Sleep(ctx, max(interval/notifyBatches, time.Millisecond)); err != nil {
			return err
		}
		var info jetstream.Info
		if batch == 0 {
			var err error
			info, err = c.info(ctx)
			if err != nil {
				return err
			}
		}
		before = c.checkProgress(batch, &info, before)
	}
}

// checkProgress notifies one batch of subscriptions, and returns the consumer's sequence. For batch 0, info is fresh, and
// a consumer that is still at before is checked for messages that were removed ahead of it.
func (c *consumer) checkProgress(batch int, info *jetstream.Info, before uint64) uint64 {
	c.group.mu.Lock()
	defer c.group.mu.Unlock()
	if batch == 0 && c.ready && c.position.Seq == before {
		c.unsubscribeBefore(info.First)
		for s := range c.subscriptions {
			if s.reader.MayLackNext(info, s.through().Seq) {
				s.unsubscribe(ErrRegroup)
			}
		}
		c.markCaughtUp() // if it has not reached catchUpTo, that message has been deleted
	}
	c.notifyProgress(func(n int) bool { return n == batch })
	return c.position.Seq
}
