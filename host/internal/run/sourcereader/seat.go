package sourcereader

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// Any seat may hold seatFloor bytes, and up to seatCeiling while all of a hub's hold less than hubBytes.
const (
	seatFloor   = 32 << 10
	seatCeiling = 4 << 20
	hubBytes    = 128 << 20
	// messageOverhead is about what a queued message takes beside its text.
	messageOverhead = 128
)

// Why a reader changes its way of reading, when nothing has failed.
var (
	errOverflow = errors.New("the pipeline has fallen behind the others on its stream")
	errRegroup  = errors.New("the stream's readers are regrouping")
)

// seat is a reader's place in a pass. Every message of its source up to
// through() has been queued.
type seat struct {
	reader  *reader
	filters []string
	created int64
	news    chan struct{}
	live    atomic.Bool // its pass has caught up with the stream

	// The rest is under the hub's lock.
	pass  *pass                    // nil while it waits for one, and after an error
	after jetstream.StreamPosition // it wants nothing up to here
	given uint64                   // it has been given nothing beyond here
	told  uint64                   // what through() was at the last read
	queue []jetstream.Message
	bytes int
	due   bool // read has something to return, if only that the pass has moved on
	err   error
}

func newSeat(r *reader, created int64) *seat {
	return &seat{reader: r, filters: r.filters(), created: created, news: make(chan struct{}, 1), after: r.after, given: r.after.Seq, told: r.after.Seq}
}

func (s *seat) through() jetstream.StreamPosition {
	if s.pass == nil {
		return s.after
	}
	return s.after.Further(s.pass.position)
}

// give queues a message, or reports that there is no room.
func (s *seat) give(m *jetstream.Message) bool {
	h, size := s.reader.hub, m.Size()+len(m.Subject)+messageOverhead
	if s.bytes >= seatCeiling || s.bytes >= seatFloor && h.queued >= hubBytes {
		return false
	}
	s.queue, s.after, s.given = append(s.queue, *m), m.Position(), m.Seq
	s.bytes += size
	h.queued += size
	s.nudge()
	return true
}

func (s *seat) nudge() {
	if !s.due {
		s.due = true
		wakeup.Send(s.news)
	}
}

// await waits until ready, which is called under the lock, is true or the seat is lost.
func (s *seat) await(ctx context.Context, ready func() bool) error {
	for h := s.reader.hub; ; {
		h.mu.Lock()
		ok, err := ready(), s.err
		h.mu.Unlock()
		switch {
		case ok:
			return nil
		case err != nil:
			return err
		}
		select {
		case <-s.news:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// placed waits until the seat is in a pass that has its consumer.
func (s *seat) placed(ctx context.Context) error {
	return s.await(ctx, func() bool { return s.pass != nil && s.pass.ready || s.after.Seq > s.told })
}

// read waits for news. A seat that is lost first gives up all that it has.
func (s *seat) read(ctx context.Context) (c chunk, err error) {
	err = s.await(ctx, func() bool {
		due := s.due
		if due {
			c, s.told = chunk{messages: s.queue, through: s.through()}, s.through().Seq
			s.empty()
		}
		return due
	})
	return c, err
}

func (s *seat) empty() {
	s.reader.hub.queued -= s.bytes
	s.queue, s.bytes, s.due = nil, 0, false
}

// clearTo returns a position up to which nothing of the source follows after.
func (s *seat) clearTo(after jetstream.StreamPosition) jetstream.StreamPosition {
	h := s.reader.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	if s.given > after.Seq {
		return after
	}
	return after.Further(s.through())
}

// eject takes the seat out of its pass.
func (s *seat) eject(cause error) {
	s.pass.remove(s)
	s.err = cause
	s.nudge()
}

func (s *seat) close() {
	h := s.reader.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	if s.empty(); s.pass != nil {
		s.pass.remove(s)
	} else if i := slices.Index(h.waiting, s); i >= 0 {
		h.waiting = slices.Delete(h.waiting, i, i+1)
	}
}
