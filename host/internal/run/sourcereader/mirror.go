package sourcereader

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

const (
	// mirrorDelay is the longest that a message is taken to travel from an origin to its mirror.
	mirrorDelay = time.Second
	// mirrorConfirmation is the least time between a contact and the one that confirms it.
	mirrorConfirmation = 500 * time.Millisecond
	mirrorProbePause   = 250 * time.Millisecond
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

func linkError(m *jetstream.Mirror) error {
	if m.Silence >= 0 && m.Silence < linkLostAfter {
		return nil
	}
	return fmt.Errorf("the mirror does not hear from its origin %s, so the arrival clock stands still until it does", m.Origin)
}
