// Package sourcereader reads a pipeline's sources and merges them into one sequence,
// which it can repeat after a crash. It notices input that has gone missing.
package sourcereader

import (
	"slices"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// Cursor says how far one source has been handled.
type Cursor struct {
	Seq   uint64 `json:"seq"`   // no message of the source up to here is left
	Count uint64 `json:"count"` // messages handled
	Ended bool   `json:"ended,omitempty"`
	// Time is when the stream had reached Seq, which proves that it has not
	// gone back since. It is 0 in what the first release stored.
	Time int64 `json:"time,omitempty"`
}

func (c *Cursor) position() jetstream.Stamp { return jetstream.Stamp{Seq: c.Seq, Time: c.Time} }

// moveTo moves c to a position, unless it is there or further on already.
func (c *Cursor) moveTo(position jetstream.Stamp) {
	position = c.position().Further(position)
	c.Seq, c.Time = position.Seq, position.Time
}

// Cut is a point in the merged input.
type Cut struct {
	Cursors []Cursor `json:"cursors"`
	Clock   int64    `json:"clock"`
}

// Handled returns how many messages and ends of sources lie before c.
func (c Cut) Handled() (n uint64) {
	for _, cursor := range c.Cursors {
		if n += cursor.Count; cursor.Ended {
			n++
		}
	}
	return n
}

// Before reports whether a run passes c before it passes d.
func (c Cut) Before(d Cut) bool {
	if a, b := c.Handled(), d.Handled(); a != b {
		return a < b
	}
	return c.Clock < d.Clock
}

// Ended reports whether every source has reached its end.
func (c Cut) Ended() bool {
	return !slices.ContainsFunc(c.Cursors, func(cursor Cursor) bool { return !cursor.Ended })
}

// Clone returns a copy that shares nothing with c.
func (c Cut) Clone() Cut {
	c.Cursors = slices.Clone(c.Cursors)
	return c
}
