package sourcereader

import (
	"context"
	"io"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// never is an arrival time before all others.
const never = math.MinInt64

// Options is what a Merge works with.
type Options struct {
	Broker        jetstream.Broker
	SharedStreams *SharedStreams
	Retrier       *retry.Retrier
	Log           *slog.Logger
	// SkippedLost says that the cursors have just been moved to the oldest messages left.
	SkippedLost bool
	// PartialBefore is the arrival time before which windows are marked as partial. See [RemovedError].
	PartialBefore int64
	// ProbeInterval is the longest that a silent source goes without a probe, which asks the broker what the stream holds.
	ProbeInterval time.Duration
	// Through, if set, makes Next return io.EOF once the replay path and all messages that arrived up to this time have been passed.
	Through *int64
}

// Step is one advance of the merged input: the messages just handed over, a move of the clock, or the end of a source.
type Step struct {
	Position stored.InputPosition // where the input stands afterwards
	// Journal says that this step does not follow from the stored input alone. Its position has to be recorded in the
	// replay path, so that a recovery passes through it too.
	Journal bool
}

// Merge orders the messages of several sources by arrival, then by source.
//
// When every source's next message is at hand, that order is a function of the stored input. But a live source may have no
// message, and then the merge goes on once the broker's clock says that nothing earlier can come. That is an assumption,
// which a message that was still being stored can break. Each input remembers what was assumed of it, and a broken
// assumption becomes a journal step. A later run that gets the journal as its replay path hands over the same sequence.
type Merge struct {
	Options
	inputs      []*input
	position    stored.InputPosition
	path        []stored.InputPosition // the positions of the replay path that are still ahead, nearest first
	reportedSum uint64                 // sequenceSum at the last step

	due  atomic.Int64 // see SetDue
	wake chan struct{}
	stop func()
}

// input is the merge's side of one source.
type input struct {
	reader
	chunk
	until           int64 // the arrival time at which the source ends
	completeThrough int64 // every message that arrives by this time has been delivered
	assumedAfter    int64 // the merge has acted as if the next message arrives after this

	probedAt time.Time
	brokerAt int64 // the broker's clock then
	// After a probe that failed or found the reader behind, the next one waits until noProbeUntil, or until the reader has
	// reached the sequence catchUp.
	noProbeUntil time.Time
	catchUp      uint64
	failing      bool // the last probe failed, and the status says so

	mirror mirrorClock
}

// Open starts reading at from. The merge first passes through the positions of path, which is the replay path.
func Open(ctx context.Context, sources []Source, from stored.InputPosition, path []stored.InputPosition, o Options) *Merge {
	m := &Merge{Options: o, position: from.Clone(), path: path, wake: make(chan struct{}, 1)}
	m.due.Store(math.MaxInt64)
	m.reportedSum = m.sequenceSum()
	ctx, cancel := context.WithCancel(ctx)
	var readers sync.WaitGroup
	var leaves []func()
	m.stop = func() {
		cancel()
		readers.Wait()
		for _, leave := range leaves {
			leave()
		}
	}
	for i := range sources {
		in := &input{until: math.MaxInt64, completeThrough: never, assumedAfter: from.Clock, probedAt: time.Now()}
		in.Source, in.Options, in.chunks = &sources[i], &m.Options, make(chan chunk, 1)
		in.index, in.after = i, from.Cursors[i].Position()
		in.emptyThrough.Store(&jetstream.StreamPosition{})
		in.created.Store(in.Binding.Created)
		if len(path) > 0 {
			in.pathEnd = path[len(path)-1].Cursors[i].Position()
		}
		in.starting.Store(o.SkippedLost || from.Cursors[i].Count == 0 && len(path) == 0)
		var leave func()
		in.shared, leave = o.SharedStreams.join(in.Stream, &o)
		leaves = append(leaves, leave)
		if !in.Until.IsZero() {
			in.until = in.Until.UnixNano()
		}
		m.inputs = append(m.inputs, in)
		if !from.Cursors[i].Ended {
			readers.Go(func() { in.run(ctx, m.wake) })
		}
	}
	return m
}

// Close stops reading.
func (m *Merge) Close() { m.stop() }

// SetDue asks for a step when the arrival clock reaches a time, even if no message comes. Pass math.MaxInt64 to ask for
// none. It may be called from any goroutine.
func (m *Merge) SetDue(at int64) {
	if previous := m.due.Swap(at); previous != at {
		wakeup.Send(m.wake)
	}
}

// Retention returns how far back a source's retention goes. It may be called from any goroutine.
func (m *Merge) Retention(source int) Retention { return *m.inputs[source].shared.retention.Load() }

// Binding returns a source's binding, with the time of creation that its stream
// reports now. A restore changes that. It may be called from any goroutine.
func (m *Merge) Binding(source int) stored.Binding {
	in := m.inputs[source]
	return stored.Binding{Created: in.created.Load(), Origin: in.Binding.Origin}
}

// Replaying reports whether positions of the replay path are still ahead.
func (m *Merge) Replaying() bool { return len(m.path) > 0 }

// Next waits for the next step. It hands the step's messages to take, until
// that returns false or no more are at hand.
func (m *Merge) Next(ctx context.Context, take func(input int, msg *jetstream.Message) bool) (Step, error) {
	if err := m.probeSilent(ctx); err != nil {
		return Step{}, err
	}
	if m.Replaying() {
		m.position.Buckets = m.path[0].Buckets
	}
	for taken := false; ; {
		if m.Replaying() && m.reachedWaypoint() {
			if taken {
				return m.step(false), nil
			}
			if c, ok := m.endOnPath(m.path[0].Clock); ok {
				return m.end(c), nil
			}
			m.passWaypoint()
			return m.step(false), nil
		}
		c := m.pick()
		ready := c.blocker < 0 && c.input >= 0
		if ready && m.Replaying() {
			if end, ok := m.endOnPath(c.at); ok {
				c = end
			}
		}
		switch {
		case !taken && m.isThrough(c):
			return Step{}, io.EOF
		case ready && !c.outOfOrder && !c.ends && !m.isThrough(c):
			taken = true
			if more := m.deliver(c, take); !more {
				return m.step(false), nil
			}
		case taken:
			return m.step(false), nil
		case c.err != nil:
			return Step{}, c.err
		case c.outOfOrder:
			for _, in := range m.inputs {
				in.assumedAfter = never
			}
			return m.step(true), nil
		case ready:
			return m.end(c), nil
		default:
			if stepped, err := m.idle(ctx, c); err != nil || stepped {
				return m.step(false), err
			}
		}
	}
}

// isThrough reports whether nothing that is still to come arrives by the time of Options.Through.
func (m *Merge) isThrough(c choice) bool {
	return m.Through != nil && !m.Replaying() && c.err == nil && c.at > *m.Through &&
		(c.blocker < 0 || m.inputs[c.blocker].completeThrough >= *m.Through)
}

func (m *Merge) step(journal bool) Step {
	m.reportedSum = m.sequenceSum()
	return Step{Position: m.position.Clone(), Journal: journal}
}

func (m *Merge) end(c choice) Step {
	m.advanceClock(c.at)
	m.position.Cursors[c.input].Ended = true
	return m.step(true)
}

// endOnPath finds the first source that ends before a time, on the way to the next position of the replay path. A complete
// journal has a position for each end. But a recovery from a restored checkpoint can start before the journal does, and
// must still end the source at the right moment.
func (m *Merge) endOnPath(before int64) (c choice, ok bool) {
	c = choice{input: -1, at: before, ends: true, blocker: -1}
	for i, in := range m.inputs {
		if m.path[0].Cursors[i].Ended && !m.position.Cursors[i].Ended && !m.takesPart(i) && in.until < c.at {
			c.input, c.at = i, in.until
		}
	}
	return c, c.input >= 0
}

func (m *Merge) sequenceSum() (sum uint64) {
	for _, c := range m.position.Cursors {
		sum += c.Seq
	}
	return sum
}

// reachedWaypoint reports whether every message before the next position of the replay path has been handed over.
func (m *Merge) reachedWaypoint() bool {
	for i := range m.inputs {
		if m.takesPart(i) {
			return false
		}
	}
	return true
}

// passWaypoint moves the position to the next one of the replay path.
func (m *Merge) passWaypoint() {
	for i, c := range m.path[0].Cursors {
		own := &m.position.Cursors[i]
		own.MoveTo(c.Position())
		own.Ended = own.Ended || c.Ended
		m.inputs[i].markEmptyThrough(c.Position())
	}
	m.advanceClock(m.path[0].Clock)
	m.path = m.path[1:]
}

func (m *Merge) advanceClock(at int64) {
	m.position.Clock = max(m.position.Clock, at)
	for _, in := range m.inputs {
		in.assumedAfter = max(in.assumedAfter, m.position.Clock)
	}
}

// takesPart reports whether a source takes part in the merge now.
func (m *Merge) takesPart(i int) bool {
	if m.Replaying() {
		return m.position.Cursors[i].Count < m.path[0].Cursors[i].Count
	}
	return !m.position.Cursors[i].Ended
}

// choice is what would come next.
type choice struct {
	input      int   // whose message or end it is, or -1
	at         int64 // its arrival
	ends       bool
	blocker    int  // a source with nothing at hand that could still come first, or -1
	outOfOrder bool // a message at hand should have come before something already done
	err        error
}

func (c *choice) isMessage() bool { return c.input >= 0 && !c.ends }

// pick finds the earliest message or end of a source, and whether a silent source could still come before it.
func (m *Merge) pick() choice {
	c := choice{input: -1, at: math.MaxInt64, blocker: -1}
	completeThrough, leastComplete := int64(math.MaxInt64), -1
	messagesThrough := int64(math.MaxInt64) // no silent source holds back a message that has arrived by this time
	for i, in := range m.inputs {
		if !m.takesPart(i) {
			continue
		}
		if len(in.messages) == 0 {
			m.refill(i)
		}
		at, ends := in.until, true
		switch {
		case len(in.messages) > 0:
			head := &in.messages[0]
			if m.Replaying() && head.Seq > m.path[0].Cursors[i].Seq {
				return choice{input: -1, err: m.deletedError(i)}
			}
			if head.Time <= in.until || m.Replaying() {
				at, ends = head.Time, false
				c.outOfOrder = c.outOfOrder || at <= in.assumedAfter && !m.Replaying()
			}
		case in.err != nil:
			return choice{input: -1, err: in.err}
		case m.Replaying():
			if m.position.Cursors[i].Seq >= m.path[0].Cursors[i].Seq {
				return choice{input: -1, err: m.deletedError(i)}
			}
			completeThrough, messagesThrough, leastComplete = never, never, i
			continue
		case in.completeThrough < in.until:
			messagesThrough = min(messagesThrough, in.completeThrough+int64(storeMargin-messageMargin), in.until)
			if in.completeThrough <= completeThrough {
				completeThrough, leastComplete = in.completeThrough, i
			}
			continue
		}
		if at < c.at || at == c.at && c.ends && !ends {
			c.input, c.at, c.ends = i, at, ends
		}
	}
	if completeThrough < c.at && (!c.isMessage() || messagesThrough < c.at) {
		c.blocker = leastComplete
	}
	return c
}

func (m *Merge) deletedError(i int) error {
	return fatal.LostInput("%d messages up to sequence %d have been deleted from source stream %s, and the recovery has to read them again",
		m.path[0].Cursors[i].Count-m.position.Cursors[i].Count, m.path[0].Cursors[i].Seq, m.inputs[i].Stream)
}

// refill takes the reader's next chunk if the input has no message at hand. It does not wait.
func (m *Merge) refill(i int) {
	in, cursor := m.inputs[i], &m.position.Cursors[i]
	for len(in.messages) == 0 {
		cursor.MoveTo(in.through)
		if in.err != nil {
			return
		}
		select {
		case in.chunk = <-in.chunks:
			if in.through.Seq >= in.catchUp {
				in.noProbeUntil = time.Time{}
			}
			if in.failing {
				in.failing = false
				m.Retrier.Note("look at "+in.Stream, nil)
			}
		default:
			return
		}
	}
}

// deliver passes the chosen message to take, and returns what take does.
func (m *Merge) deliver(c choice, take func(int, *jetstream.Message) bool) bool {
	in, cursor := m.inputs[c.input], &m.position.Cursors[c.input]
	msg := &in.messages[0]
	in.messages = in.messages[1:]
	cursor.Seq, cursor.Time, cursor.Count = msg.Seq, msg.Time, cursor.Count+1
	m.position.Clock = max(m.position.Clock, c.at)
	for _, other := range m.inputs {
		other.assumedAfter = max(other.assumedAfter, c.at)
		if other == in || len(other.messages) > 0 {
			other.assumedAfter = never
		}
	}
	return take(c.input, msg)
}

// idle does one thing towards a step while no message can be handed over: it
// moves the clock, asks the broker about a silent source, or waits.
func (m *Merge) idle(ctx context.Context, c choice) (stepped bool, err error) {
	want := c.at
	if due := m.due.Load(); !m.Replaying() && due > m.position.Clock && due < want {
		want = due
		if m.inputs[c.blocker].completeThrough >= due {
			m.advanceClock(m.inputs[c.blocker].completeThrough)
			return true, nil
		}
	}
	if m.Through != nil && !m.Replaying() {
		want = min(want, *m.Through)
	}
	if m.sequenceSum() != m.reportedSum {
		return true, nil
	}
	next, wait := -1, forever
	for i, in := range m.inputs {
		if !m.takesPart(i) || len(in.messages) > 0 {
			continue
		}
		d := m.untilProbe(in, min(want, in.until), storeMargin)
		if c.isMessage() {
			d = min(d, m.untilProbe(in, c.at, messageMargin))
		}
		if d < wait {
			next, wait = i, d
		}
	}
	if wait <= 0 {
		return false, m.probe(ctx, next)
	}
	var timeout <-chan time.Time
	if wait < forever {
		timeout = time.After(wait)
	}
	select {
	case <-timeout:
	case <-m.wake:
	case <-ctx.Done():
	}
	return false, context.Cause(ctx)
}
