package sourcereader

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// pass reads a whole stream through one consumer, and deals it to its seats.
// It judges nothing and repeats nothing: on any doubt the seats concerned are
// ejected, and each reader finds out for itself when it dials again. A pass
// that catches up with another hands its seats over.
type pass struct {
	*hub
	created int64
	began   time.Time
	stop    context.CancelFunc

	// The rest is under the hub's lock.
	position jetstream.StreamPosition // of the last message dealt
	ready    bool                     // it has its consumer
	goal     uint64                   // the stream's last sequence at that time
	live     bool                     // it has got there
	seats    map[*seat]int
	seating  seating
	found    []*seat
	nudged   uint64 // the position at which every seat was last told of it

	unwanted int // messages stored after since that no seat took
	since    int64
}

const (
	// dealSlice is how many messages are dealt under one hold of the lock.
	dealSlice = 256
	// Quiet seats hear how far their pass has got in this many groups, one after the other, since each then writes it down.
	nudgeGroups = 16
	// A consumer of its own costs a reader about as much as this many messages a second that nobody wants.
	wastePerReader = 500
	// mostApart bounds the readers that may be sent to read alone for that reason.
	mostApart = 200
	apartFor  = 5 * time.Minute
)

func (h *hub) startPass(created int64, after uint64) *pass {
	ctx, stop := context.WithCancel(context.Background())
	p := &pass{hub: h, created: created, began: time.Now(), stop: stop, position: jetstream.StreamPosition{Seq: after}, nudged: after, seats: map[*seat]int{}}
	h.passes = append(h.passes, p)
	for _, task := range []func(context.Context) error{func(ctx context.Context) error { return p.read(ctx, after) }, p.watch} {
		go func() {
			err := fatal.Guard(func() error { return task(ctx) })
			h.mu.Lock()
			defer h.mu.Unlock()
			p.dissolve(err)
		}()
	}
	return p
}

func (p *pass) add(s *seat) {
	s.pass, p.seats[s] = p, rand.IntN(nudgeGroups)
	s.live.Store(p.live)
	for _, filter := range s.filters {
		p.seating.add(filter, s)
	}
	wakeup.Send(s.news)
}

// remove ends the pass with its last seat.
func (p *pass) remove(s *seat) {
	s.after, s.pass = s.through(), nil
	for _, filter := range s.filters {
		p.seating.remove(filter, s)
	}
	if delete(p.seats, s); len(p.seats) == 0 {
		p.stop()
		p.arrive()
		p.passes = slices.DeleteFunc(p.passes, func(other *pass) bool { return other == p })
	}
}

func (p *pass) dissolve(cause error) {
	for s := range p.seats {
		s.eject(cause)
	}
}

// arrive notes that the pass is no longer catching up, which lets the next one
// start. A pause as long as this one took leaves half the time to others.
func (p *pass) arrive() {
	if p.live {
		return
	}
	p.live = true
	for s := range p.seats {
		s.live.Store(true)
		s.nudge()
	}
	if next := time.Now().Add(time.Since(p.began)); next.Before(p.nextPass) && p.nextPass.Equal(p.began.Add(passPause)) {
		p.nextPass = next
		p.plan()
	}
}

// inspect looks at the stream, which must be the one that the seats were admitted to.
func (p *pass) inspect(ctx context.Context) (jetstream.Info, error) {
	info, err := p.info(ctx)
	if err == nil && info.Created != p.created {
		err = errors.New("the stream has been created again")
	}
	return info, err
}

func (p *pass) read(ctx context.Context, after uint64) error {
	feed, err := p.broker.Consume(ctx, p.stream, nil, after+1)
	if err != nil {
		return err
	}
	defer feed.Close()
	info, err := p.inspect(ctx)
	if err != nil {
		return err
	}
	p.begin(&info)
	for {
		messages, err := feed.Read(ctx)
		if err != nil {
			return err
		}
		// A jump in the sequences is harmless only if the stream, asked afterwards, still reaches back to it.
		last := messages[len(messages)-1].Seq
		if last-after != uint64(len(messages)) {
			if info, err = p.inspect(ctx); err != nil {
				return err
			}
		}
		for slice := range slices.Chunk(messages, dealSlice) {
			p.deal(slice, info.First)
		}
		after = last
	}
}

func (p *pass) begin(info *jetstream.Info) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ready, p.goal = true, info.Last
	if p.position.Seq >= p.goal || info.Msgs == 0 {
		p.arrive()
	}
	for s := range p.seats {
		wakeup.Send(s.news)
	}
}

// deal hands out messages that came from a stream which starts at first.
func (p *pass) deal(messages []jetstream.Message, first uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	from := p.position.Seq
	for i := range messages {
		m := &messages[i]
		p.ejectBefore(min(first, m.Seq))
		if p.found = p.seating.match(p.found[:0], m.Subject); len(p.found) == 0 {
			p.unwanted++
		} else {
			m.Data = bytes.Clone(m.Data) // or a few queued messages would pin the buffers of many
		}
		for _, s := range p.found {
			if s.pass == p && m.Seq > s.after.Seq && !s.give(m) {
				s.eject(errOverflow)
			}
		}
		p.position = m.Position()
	}
	if p.position.Seq >= p.goal {
		p.arrive()
	}
	if held := p.reach.Load().Messages; held > 0 && p.position.Seq-p.nudged > held/CheckpointsPerRetention/2 {
		p.nudged = p.position.Seq
		p.nudge(func(int) bool { return true })
	}
	p.weigh(messages[len(messages)-1].Time)
	p.merge(from)
}

// ejectBefore ejects the seats that may need a message which the pass has not dealt and which lies before first.
func (p *pass) ejectBefore(first uint64) {
	if first <= p.position.Seq+1 {
		return
	}
	for s := range p.seats {
		if s.reader.needsAfter(s.through().Seq)+1 < first {
			s.eject(errRegroup)
		}
	}
}

func (p *pass) nudge(group func(int) bool) {
	for s, n := range p.seats {
		if group(n) && s.through().Seq > s.told {
			s.nudge()
		}
	}
}

// weigh sends a few readers of a stream that mostly holds other subjects to read alone.
func (p *pass) weigh(stored int64) {
	span := time.Duration(stored - p.since)
	if span < time.Second {
		return
	}
	if p.members <= mostApart && float64(p.unwanted)/span.Seconds() > float64(wastePerReader*p.members) {
		p.apart = time.Now().Add(apartFor)
		p.dissolve(errRegroup)
	}
	p.unwanted, p.since = 0, stored
}

// merge hands the seats to a pass that this one has met on its way from a sequence.
func (p *pass) merge(from uint64) {
	i := slices.IndexFunc(p.passes, func(other *pass) bool {
		return other != p && other.ready && other.created == p.created && from <= other.position.Seq && other.position.Seq <= p.position.Seq
	})
	if i < 0 {
		return
	}
	other, live := p.passes[i], p.live
	if live {
		other.arrive()
	}
	for s := range p.seats {
		p.remove(s)
		if other.add(s); !live {
			s.nudge()
		}
	}
}

// watch does for all seats what a reader that is alone does by looking at its
// stream: it keeps quiet ones' positions ahead of the stream's retention, and
// notices a loss that no message follows.
func (p *pass) watch(ctx context.Context) error {
	var before uint64
	for group := 0; ; group = (group + 1) % nudgeGroups {
		if err := retry.Sleep(ctx, max(p.reach.Load().patience(p.patience)/nudgeGroups, time.Millisecond)); err != nil {
			return err
		}
		var info jetstream.Info
		if group == 0 {
			var err error
			if info, err = p.inspect(ctx); err != nil {
				return err
			}
		}
		before = p.review(group, &info, before)
	}
}

// review tells one group of seats how far the pass has got, and returns that
// sequence. For group 0, info is fresh, and the pass has stalled if it is still at before.
func (p *pass) review(group int, info *jetstream.Info, before uint64) uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if group == 0 && p.ready && p.position.Seq == before {
		p.ejectBefore(info.First)
		for s := range p.seats {
			if s.reader.mayLackNext(info, s.through().Seq) {
				s.eject(errRegroup)
			}
		}
		p.arrive() // what it was to reach has been deleted
	}
	p.nudge(func(n int) bool { return n == group })
	return p.position.Seq
}
