package sourcereader

import (
	"cmp"
	"context"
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
	// ProbeInterval is the longest that a silent source goes without being looked at.
	ProbeInterval time.Duration
}

// Step is a stretch of the merged input: the messages just handed over, or a
// move of the clock or the end of a source.
type Step struct {
	Position stored.InputPosition // where the input stands afterwards
	// Journal says that the stored input does not decide this step, so that a
	// recovery has to be told to pass through Cut.
	Journal bool
}

// Merge orders the messages of several sources by arrival, then by source.
//
// With every source's next message at hand that order is a function of the
// stored input. Live, a source may have nothing, and the merge goes on once the
// broker's clock says that nothing earlier can come. That is an assumption: a
// message that was still being stored can break it. Each lane remembers what
// was assumed of it, and a broken assumption becomes a journal step, so that a
// later run given the journal as its route hands over the same sequence.
type Merge struct {
	Options
	lanes []*lane
	cut   stored.InputPosition
	route []stored.InputPosition // cuts to pass through, nearest first
	shown uint64

	due  atomic.Int64
	wake chan struct{}
	stop func()
}

// lane is the merge's side of one source.
type lane struct {
	reader
	chunk
	until   int64
	quiet   int64 // nothing that arrives by this time is left to deliver
	assumed int64 // the merge has acted as if the next message arrives after this

	lookedAt time.Time
	brokerAt int64 // the broker's clock then
	// After a look that failed or found the reader behind, the next waits until then, or until it has caught up.
	notUntil time.Time
	catchUp  uint64
	failing  bool

	mirror mirrorClock
}

// Open starts reading at from. The merge first passes through the cuts of route.
func Open(ctx context.Context, sources []Source, from stored.InputPosition, route []stored.InputPosition, o Options) *Merge {
	m := &Merge{Options: o, cut: from.Clone(), route: route, wake: make(chan struct{}, 1)}
	m.due.Store(math.MaxInt64)
	m.shown = m.position()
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
		l := &lane{until: math.MaxInt64, quiet: never, assumed: from.Clock, lookedAt: time.Now()}
		l.Source, l.Options, l.chunks = &sources[i], &m.Options, make(chan chunk, 1)
		l.input, l.after = i, from.Cursors[i].Position()
		l.clear.Store(&jetstream.StreamPosition{})
		l.created.Store(l.Binding.Created)
		if len(route) > 0 {
			l.routeEnd = route[len(route)-1].Cursors[i].Position()
		}
		l.settling.Store(o.SkippedLost || from.Cursors[i].Count == 0 && len(route) == 0)
		var leave func()
		l.hub, leave = o.SharedStreams.join(l.Stream, &o)
		leaves = append(leaves, leave)
		if !l.Until.IsZero() {
			l.until = l.Until.UnixNano()
		}
		m.lanes = append(m.lanes, l)
		if !from.Cursors[i].Ended {
			readers.Go(func() { l.run(ctx, m.wake) })
		}
	}
	return m
}

// Close stops reading.
func (m *Merge) Close() { m.stop() }

// SetDue asks for a step when the arrival clock reaches a time, even in
// silence; math.MaxInt64 asks for none. It may be called from any goroutine.
func (m *Merge) SetDue(at int64) {
	if m.due.Swap(at) != at {
		wakeup.Send(m.wake)
	}
}

// Retention returns how far back a source's retention goes. It may be called from any goroutine.
func (m *Merge) Retention(input int) Retention { return *m.lanes[input].hub.reach.Load() }

// Binding returns a source's binding, with the time of creation that its stream
// reports now. A restore changes that. It may be called from any goroutine.
func (m *Merge) Binding(input int) stored.Binding {
	l := m.lanes[input]
	return stored.Binding{Created: l.created.Load(), Origin: l.Binding.Origin}
}

// Replaying reports whether cuts of the route are still ahead.
func (m *Merge) Replaying() bool { return len(m.route) > 0 }

// Next waits for the next step. It hands the step's messages to take, until
// that returns false or no more are at hand.
func (m *Merge) Next(ctx context.Context, take func(input int, msg *jetstream.Message) bool) (Step, error) {
	if err := m.lookAtSilent(ctx); err != nil {
		return Step{}, err
	}
	for taken := false; ; {
		if m.Replaying() && m.arrived() {
			if taken {
				return m.step(false), nil
			}
			if p, ok := m.routedEnd(m.route[0].Clock); ok {
				return m.end(p), nil
			}
			m.pass()
			return m.step(false), nil
		}
		p := m.pick()
		ready := p.blocker < 0 && p.input >= 0
		if ready && m.Replaying() {
			if end, ok := m.routedEnd(p.at); ok {
				p = end
			}
		}
		switch {
		case ready && !p.broken && !p.ends:
			taken = true
			if !m.hand(p, take) {
				return m.step(false), nil
			}
		case taken:
			return m.step(false), nil
		case p.err != nil:
			return Step{}, p.err
		case p.broken:
			for _, l := range m.lanes {
				l.assumed = never
			}
			return m.step(true), nil
		case ready:
			return m.end(p), nil
		default:
			if stepped, err := m.idle(ctx, p); err != nil || stepped {
				return m.step(false), err
			}
		}
	}
}

func (m *Merge) step(journal bool) Step {
	m.shown = m.position()
	return Step{Position: m.cut.Clone(), Journal: journal}
}

func (m *Merge) end(p choice) Step {
	m.tick(p.at)
	m.cut.Cursors[p.input].Ended = true
	return m.step(true)
}

// routedEnd finds the first end of a source that the route passes over before a
// time. A whole journal has a cut at each end. But a recovery from a restored
// checkpoint can start before the journal does, and must not put the end off.
func (m *Merge) routedEnd(before int64) (p choice, ok bool) {
	p = choice{input: -1, at: before, ends: true, blocker: -1}
	for i, l := range m.lanes {
		if m.route[0].Cursors[i].Ended && !m.cut.Cursors[i].Ended && !m.open(i) && l.until < p.at {
			p.input, p.at = i, l.until
		}
	}
	return p, p.input >= 0
}

func (m *Merge) position() (sum uint64) {
	for _, c := range m.cut.Cursors {
		sum += c.Seq
	}
	return sum
}

// arrived reports whether every message before the route's next cut has been handed over.
func (m *Merge) arrived() bool {
	for i := range m.lanes {
		if m.open(i) {
			return false
		}
	}
	return true
}

func (m *Merge) pass() {
	for i, c := range m.route[0].Cursors {
		own := &m.cut.Cursors[i]
		own.MoveTo(c.Position())
		own.Ended = own.Ended || c.Ended
		m.lanes[i].markClear(c.Position())
	}
	m.tick(m.route[0].Clock)
	m.route = m.route[1:]
}

func (m *Merge) tick(at int64) {
	m.cut.Clock = max(m.cut.Clock, at)
	for _, l := range m.lanes {
		l.assumed = max(l.assumed, m.cut.Clock)
	}
}

// open reports whether a source takes part in the merge now.
func (m *Merge) open(i int) bool {
	if m.Replaying() {
		return m.cut.Cursors[i].Count < m.route[0].Cursors[i].Count
	}
	return !m.cut.Cursors[i].Ended
}

// choice is what would come next.
type choice struct {
	input   int   // whose message or end it is, or -1
	at      int64 // its arrival
	ends    bool
	blocker int  // a source with nothing at hand that could still come first, or -1
	broken  bool // a message at hand should have come before something already done
	err     error
}

func (m *Merge) pick() choice {
	p := choice{input: -1, at: math.MaxInt64, blocker: -1}
	quiet, quietest := int64(math.MaxInt64), -1
	for i, l := range m.lanes {
		if !m.open(i) {
			continue
		}
		if len(l.messages) == 0 {
			m.refill(i)
		}
		at, ends := l.until, true
		switch {
		case len(l.messages) > 0:
			if head := &l.messages[0]; m.Replaying() && head.Seq > m.route[0].Cursors[i].Seq {
				return choice{input: -1, err: m.deleted(i)}
			} else if head.Time <= l.until || m.Replaying() {
				at, ends = head.Time, false
				p.broken = p.broken || at <= l.assumed && !m.Replaying()
			}
		case l.err != nil:
			return choice{input: -1, err: l.err}
		case m.Replaying():
			if m.cut.Cursors[i].Seq >= m.route[0].Cursors[i].Seq {
				return choice{input: -1, err: m.deleted(i)}
			}
			quiet, quietest = never, i
			continue
		case l.quiet < l.until:
			if l.quiet <= quiet {
				quiet, quietest = l.quiet, i
			}
			continue
		}
		if at < p.at || at == p.at && p.ends && !ends {
			p.input, p.at, p.ends = i, at, ends
		}
	}
	if quiet < p.at {
		p.blocker = quietest
	}
	return p
}

func (m *Merge) deleted(i int) error {
	return fatal.LostInput("%d messages up to sequence %d have been deleted from source stream %s, and the recovery has to read them again",
		m.route[0].Cursors[i].Count-m.cut.Cursors[i].Count, m.route[0].Cursors[i].Seq, m.lanes[i].Stream)
}

func (m *Merge) refill(i int) {
	l, cursor := m.lanes[i], &m.cut.Cursors[i]
	for len(l.messages) == 0 {
		cursor.MoveTo(l.through)
		if l.err != nil {
			return
		}
		select {
		case l.chunk = <-l.chunks:
			if l.through.Seq >= l.catchUp {
				l.notUntil = time.Time{}
			}
			if l.failing {
				l.failing = false
				m.Retrier.Note("look at "+l.Stream, nil)
			}
		default:
			return
		}
	}
}

func (m *Merge) hand(p choice, take func(int, *jetstream.Message) bool) bool {
	l, cursor := m.lanes[p.input], &m.cut.Cursors[p.input]
	msg := &l.messages[0]
	l.messages = l.messages[1:]
	cursor.Seq, cursor.Time, cursor.Count = msg.Seq, msg.Time, cursor.Count+1
	m.cut.Clock = max(m.cut.Clock, p.at)
	for _, other := range m.lanes {
		if other.assumed = max(other.assumed, p.at); other == l || len(other.messages) > 0 {
			other.assumed = never
		}
	}
	return take(p.input, msg)
}

const (
	// margin is how far the broker's clock may run ahead of a message that is
	// still being stored. About 40 ms has been seen under load.
	margin = 100 * time.Millisecond
	// lookPause is the least time between two looks that found the reader behind or failed.
	lookPause = 100 * time.Millisecond
	// boundedPatience applies to a stream with a size limit, which can fill at any speed.
	boundedPatience = time.Second
	// forever is a wait that only news ends.
	forever = 100 * 365 * 24 * time.Hour
)

// idle does one thing towards a step while no message can be handed over: it
// moves the clock, asks the broker about a silent source, or waits.
func (m *Merge) idle(ctx context.Context, p choice) (stepped bool, err error) {
	want := p.at
	if due := m.due.Load(); !m.Replaying() && due > m.cut.Clock && due < want {
		if want = due; m.lanes[p.blocker].quiet >= due {
			m.tick(m.lanes[p.blocker].quiet)
			return true, nil
		}
	}
	if m.position() != m.shown {
		return true, nil
	}
	next, wait := -1, forever
	for i, l := range m.lanes {
		if !m.open(i) || len(l.messages) > 0 {
			continue
		}
		if d := m.untilLook(l, min(want, l.until)); d < wait {
			next, wait = i, d
		}
	}
	if wait <= 0 {
		return false, m.look(ctx, next)
	}
	var alarm <-chan time.Time
	if wait < forever {
		alarm = time.After(wait)
	}
	select {
	case <-alarm:
	case <-m.wake:
	case <-ctx.Done():
	}
	return false, context.Cause(ctx)
}

// lookAtSilent keeps a silent source's position ahead of its stream's retention
// while another source keeps the merge busy.
func (m *Merge) lookAtSilent(ctx context.Context) error {
	for i, l := range m.lanes {
		if len(m.lanes) == 1 || m.Replaying() || !m.open(i) {
			continue
		}
		if m.refill(i); len(l.messages) == 0 && l.err == nil && m.untilLook(l, math.MaxInt64) <= 0 {
			if err := m.look(ctx, i); err != nil {
				return err
			}
		}
	}
	return nil
}

// untilLook returns how long to wait before asking the broker about a lane. The
// host's clock only times the question; the answer is the broker's.
func (m *Merge) untilLook(l *lane, want int64) time.Duration {
	reach, seat := l.hub.reach.Load(), l.seat.Load()
	patience, needless := reach.patience(m.ProbeInterval), m.Replaying() || want == math.MaxInt64 || l.quiet >= want
	switch {
	case seat != nil && (needless || !seat.live.Load()):
		return forever // its pass keeps watch
	case seat == nil && reach.Messages > 0:
		patience = min(patience, boundedPatience)
	}
	switch {
	case needless:
	case l.brokerAt == 0 || want <= l.brokerAt-int64(margin):
		patience = 0
	default:
		patience = min(patience-margin, time.Duration(want-l.brokerAt)) + margin
	}
	return max(time.Until(l.lookedAt.Add(patience)), time.Until(l.notUntil))
}

func (m *Merge) look(ctx context.Context, i int) error {
	l, cursor := m.lanes[i], &m.cut.Cursors[i]
	h, err := l.look(ctx, cursor.Position())
	l.lookedAt = time.Now()
	halted := fatal.As(err) != nil
	if halted {
		// The reader may have fetched what the stream has lost since.
		m.refill(i)
		if len(l.messages) == 0 && cursor.Seq < h.end.Seq || h.end.Seq == 0 {
			return err
		}
	}
	if !halted && ctx.Err() == nil {
		trouble := cmp.Or(err, h.trouble)
		l.failing = trouble != nil
		m.Retrier.Note("look at "+l.Stream, trouble)
	}
	if err != nil || h.behind {
		l.notUntil, l.catchUp = l.lookedAt.Add(lookPause), h.end.Seq
		return context.Cause(ctx)
	}
	if h.mirrored { // its clock moves in steps, so asking again at once is no use
		l.notUntil, l.catchUp = l.lookedAt.Add(mirrorLookPause), h.end.Seq+1
	}
	l.brokerAt = h.now
	l.quiet = max(l.quiet, h.clock-int64(margin))
	m.refill(i)
	if len(l.messages) == 0 {
		cursor.MoveTo(h.end)
	}
	return nil
}
