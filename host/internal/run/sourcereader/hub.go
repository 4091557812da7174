package sourcereader

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// SharedStreams lets the pipelines of one host share consumers. The zero value is ready for use.
//
// Every consumer slows down publishing to its stream, and a stream takes only a
// thousand. So where several readers follow one stream, a pass reads the whole
// of it once and deals the messages to their seats. A pass waits for nobody: a
// reader that falls behind loses its seat, and reads alone until it has caught up.
type SharedStreams struct {
	// ShareFrom is how many readers a stream needs before they share. Zero means four.
	ShareFrom int

	mu   sync.Mutex
	hubs map[string]*hub
}

const (
	defaultShareFrom = 4
	// mostAlone bounds the readers of a shared stream that have a consumer each. Any more catch up together.
	mostAlone = 32
	// near is how many sequences a pass may have to read before it reaches a seat: a second's work or two.
	near = 1 << 20
	// abreast is how far a reader may trail the passes, and still count as caught up.
	abreast = 1 << 14
	// passPause is the longest that waiting seats let an earlier pass catch up before they get their own.
	passPause = 3 * time.Second
)

// hub is one stream, as all the host's readers of it know it.
type hub struct {
	stream   string
	broker   jetstream.Broker
	patience time.Duration
	from     int
	reach    atomic.Pointer[Retention]

	turn   chan struct{} // held while asking about the stream, and guards answer
	asked  atomic.Uint64
	answer struct {
		number uint64
		info   jetstream.Info
		err    error
	}

	mu       sync.Mutex
	members  int
	alone    int
	queued   int // bytes in all seats
	passes   []*pass
	waiting  []*seat // for a pass, longest first
	launcher *time.Timer
	nextPass time.Time
	apart    time.Time // until then, nobody shares
}

// join makes a reader a member of its stream's hub, until it calls leave.
func (hs *SharedStreams) join(name string, o *Options) (h *hub, leave func()) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if h = hs.hubs[name]; h == nil {
		h = &hub{stream: name, broker: o.Broker, patience: o.ProbeInterval, from: cmp.Or(hs.ShareFrom, defaultShareFrom), turn: make(chan struct{}, 1)}
		h.reach.Store(&Retention{})
		if hs.hubs == nil {
			hs.hubs = map[string]*hub{}
		}
		hs.hubs[name] = h
	}
	h.count(&h.members, 1)
	return h, func() {
		hs.mu.Lock()
		defer hs.mu.Unlock()
		if h.count(&h.members, -1) == 0 {
			delete(hs.hubs, name)
		}
	}
}

func (h *hub) count(n *int, change int) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	*n += change
	return *n
}

// info describes the stream as it was at some moment during the call. Callers that overlap share a question.
func (h *hub) info(ctx context.Context) (jetstream.Info, error) {
	before := h.asked.Load()
	select {
	case h.turn <- struct{}{}:
		defer func() { <-h.turn }()
	case <-ctx.Done():
		return jetstream.Info{}, context.Cause(ctx)
	}
	if h.answer.number > before {
		return h.answer.info, h.answer.err
	}
	number := h.asked.Add(1)
	info, err := sourceInfo(ctx, h.broker, h.stream)
	if err == nil {
		h.reach.Store(new(reachOf(&info)))
	}
	if ctx.Err() == nil {
		h.answer.number, h.answer.info, h.answer.err = number, info, err
	}
	return info, err
}

func (h *hub) shared() bool { return h.members >= h.from && !time.Now().Before(h.apart) }

// admit seats a reader, or counts it as reading alone and returns nil.
func (h *hub) admit(r *reader, info *jetstream.Info) *seat {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := newSeat(r, info.Created)
	p := h.passFor(s)
	if !h.shared() || h.alone < mostAlone && (r.overflowed() || p == nil && info.Last-r.after.Seq > near) {
		h.alone++
		return nil
	}
	if p != nil {
		p.add(s)
	} else {
		h.waiting = append(h.waiting, s)
		h.plan()
	}
	return s
}

// welcomes reports whether a reader that is alone at a sequence should ask for a seat.
func (h *hub) welcomes(after uint64) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.shared() && !slices.ContainsFunc(h.passes, func(p *pass) bool { return p.position.Seq > after+abreast })
}

// passFor returns the pass that will come to a seat's next message soonest, or nil.
func (h *hub) passFor(s *seat) (best *pass) {
	for _, p := range h.passes {
		at := p.position.Seq
		if p.created == s.created && at <= s.after.Seq && s.after.Seq-at <= near && (best == nil || at > best.position.Seq) {
			best = p
		}
	}
	return best
}

// plan sees to it that the waiting seats get a pass.
func (h *hub) plan() {
	switch wait := time.Until(h.nextPass); {
	case len(h.waiting) == 0:
	case h.launcher == nil:
		h.launcher = time.AfterFunc(wait, h.launch)
	default:
		h.launcher.Reset(wait)
	}
}

// launch starts one pass for the seat that has waited longest and all that are
// near it. After a restart, thousands of pipelines so recover in a few passes.
func (h *hub) launch() {
	h.mu.Lock()
	defer h.mu.Unlock()
	defer h.plan()
	if len(h.waiting) == 0 || time.Now().Before(h.nextPass) {
		return
	}
	waiting := slices.Clone(h.waiting)
	if err := fatal.Guard(func() error { h.seatCohort(); return nil }); err != nil {
		h.waiting = nil
		for _, s := range waiting {
			s.err = err
			s.nudge()
		}
	}
}

func (h *hub) seatCohort() {
	created, first := h.waiting[0].created, h.waiting[0].after.Seq
	var cohort []*seat
	from := first
	h.waiting = slices.DeleteFunc(h.waiting, func(s *seat) bool {
		together := s.created == created && max(s.after.Seq, first)-min(s.after.Seq, first) <= near
		if together {
			cohort, from = append(cohort, s), min(from, s.after.Seq)
		}
		return together
	})
	p := h.startPass(created, from)
	for _, s := range cohort {
		p.add(s)
	}
	h.nextPass = p.began.Add(passPause)
}
