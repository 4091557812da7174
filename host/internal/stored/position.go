package stored

import (
	"slices"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// Cursor says how far one source has been handled.
type Cursor struct {
	Seq   uint64 `json:"seq"`   // no message of the source up to here is left
	Count uint64 `json:"count"` // messages handled
	Ended bool   `json:"ended,omitempty"`
	// Time is when the stream had reached Seq. It reveals a stream that has since lost its newest messages. It is 0 in
	// what the first release stored.
	Time int64 `json:"time,omitempty"`
}

// Position returns the sequence and the time of c.
func (c *Cursor) Position() jetstream.StreamPosition {
	return jetstream.StreamPosition{Seq: c.Seq, Time: c.Time}
}

// MoveTo moves c to a position, unless it is there or further on already.
func (c *Cursor) MoveTo(position jetstream.StreamPosition) {
	position = c.Position().Further(position)
	c.Seq, c.Time = position.Seq, position.Time
}

// InputPosition is a point in the merged input.
type InputPosition struct {
	Cursors []Cursor `json:"cursors"`
	Clock   int64    `json:"clock"`
	// Buckets says how much of each bucket the records before it have seen, back to the previous position of a replay path.
	// It is never changed, so copies may share it.
	Buckets map[string]BucketView `json:"buckets,omitempty"`
}

// Handled returns how many messages and ends of sources lie before c.
func (c InputPosition) Handled() (n uint64) {
	for _, cursor := range c.Cursors {
		n += cursor.Count
		if cursor.Ended {
			n++
		}
	}
	return n
}

// Before reports whether a run passes c before it passes d.
func (c InputPosition) Before(d InputPosition) bool {
	if a, b := c.Handled(), d.Handled(); a != b {
		return a < b
	}
	return c.Clock < d.Clock
}

// Ended reports whether every source has reached its end.
func (c InputPosition) Ended() bool {
	return !slices.ContainsFunc(c.Cursors, func(cursor Cursor) bool { return !cursor.Ended })
}

// Clone returns a copy that shares no cursor with c.
func (c InputPosition) Clone() InputPosition {
	c.Cursors = slices.Clone(c.Cursors)
	return c
}

// Binding ties a source to its stream, so that a stream that is deleted and created again is noticed.
type Binding struct {
	Created int64  `json:"created"`
	Origin  uint64 `json:"origin"` // the last sequence at the first start
}

// JournalSince returns the part of a journal that a run starting at from has yet to pass.
func JournalSince(journal []InputPosition, from InputPosition) []InputPosition {
	for len(journal) > 0 && !from.Before(journal[0]) {
		journal = journal[1:]
	}
	return journal
}
