package sourcereader

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
)

// horizon is what the broker says lies ahead of a position.
type horizon struct {
	now    int64 // the broker's clock
	clock  int64 // the source's: it will get no message that arrived much before this
	end    jetstream.StreamPosition
	behind bool // a message of the source is yet to be delivered

	mirrored bool
	trouble  error // why the clock stands still, if it does
}

// look asks the broker whether anything follows a position. It runs on the merge's goroutine.
func (l *lane) look(ctx context.Context, after jetstream.StreamPosition) (horizon, error) {
	seat := l.seat.Load()
	if seat != nil {
		if err := retry.Sleep(ctx, time.Until(time.Now().Truncate(lookBeat).Add(lookBeat))); err != nil {
			return horizon{}, err
		}
		after = seat.clearTo(after)
	}
	info, err := l.hub.info(ctx)
	if err != nil {
		return horizon{}, err
	}
	if seat != nil { // what its pass has dealt meanwhile saves a question
		if dealt := seat.clearTo(after); dealt.Seq <= info.Last {
			after = dealt
		}
	}
	h := horizon{now: info.Now, clock: info.Now, end: info.End()}
	if after.Seq < info.Last {
		if h.behind, err = l.pending(ctx, l.Broker, after.Seq, info.Last); err != nil || h.behind {
			return h, err
		}
	}
	// The stream may have gone back although its consumer has not failed yet. Moving on would erase the evidence.
	if err := l.proveIn(ctx, &info, after); err != nil {
		return horizon{}, err
	}
	if after.Seq < info.Last {
		if _, err = l.inspect(ctx, after); err != nil {
			return h, err
		}
		if needed := max(after.Seq, l.Binding.Origin); needed < info.Last && l.gapless(&info) {
			return h, l.gap(&info, needed+1)
		}
	}
	if info.Mirror != nil {
		if h.clock, err = l.mirror.advance(ctx, l.Broker, &info); err != nil {
			return h, err
		}
		h.mirrored, h.trouble = true, linkTrouble(info.Mirror)
	}
	l.markClear(h.end)
	if recall := l.recall.Load(); seat == nil && recall != nil && l.mayShare(info.Last) {
		(*recall)(errRegroup)
	}
	return h, nil
}

// markClear notes that nothing is left to read up to a position. Only the merge's goroutine calls it.
func (r *reader) markClear(position jetstream.StreamPosition) {
	r.clear.Store(new(r.clear.Load().Further(position)))
}

const (
	// mirrorDelay is the longest that a message is taken to travel from an origin to its mirror.
	mirrorDelay = time.Second
	// mirrorConfirmation is the least time between a contact and the one that confirms it.
	mirrorConfirmation = 500 * time.Millisecond
	mirrorLookPause    = 250 * time.Millisecond
	// linkLostAfter is five of the heartbeats that an origin sends.
	linkLostAfter = 5 * time.Second
)

// mirrorClock is the arrival time up to which a mirror has all its origin's messages.
//
// A mirror keeps the times at which the origin stored its messages, so its own
// server's clock says nothing about what may still come. What does is its last
// contact with the origin, if it had no lag then. But a mirror that has just
// reconnected reports a contact before it has learned its lag. A contact
// therefore counts only once a later one has shown no lag either.
type mirrorClock struct {
	through     int64
	unconfirmed int64 // the time of a contact, or 0
}

func (c *mirrorClock) advance(ctx context.Context, b jetstream.Broker, info *jetstream.Info) (int64, error) {
	if info.Mirror.Lag > 0 || info.Mirror.Silence < 0 {
		// info.Newest would not do: it is the mirror's own time after it has skipped a deleted message.
		newest, err := b.Find(ctx, info.Name, ">", max(info.Last, 1))
		if err != nil && !errors.Is(err, jetstream.ErrNoMessage) {
			return 0, err
		}
		if newest.Seq == info.Last {
			c.through = max(c.through, newest.Time)
		}
		c.unconfirmed = 0
		return c.through, nil
	}
	switch contact := info.Now - int64(info.Mirror.Silence); {
	case c.unconfirmed == 0:
		c.unconfirmed = contact
	case contact-c.unconfirmed >= int64(mirrorConfirmation):
		c.through, c.unconfirmed = max(c.through, c.unconfirmed-int64(mirrorDelay)), contact
	}
	return c.through, nil
}

func linkTrouble(m *jetstream.Mirror) error {
	if m.Silence >= 0 && m.Silence < linkLostAfter {
		return nil
	}
	return fmt.Errorf("the mirror does not hear from its origin %s, so the arrival clock stands still until it does", m.Origin)
}
