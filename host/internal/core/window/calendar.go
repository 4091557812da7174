package window

import (
	"math"
	"time"
)

const day = 24 * time.Hour

type calendar struct {
	zone         *time.Location
	months, days int  // the length of a window
	recent       Span // most questions are about the same window as the last
}

// Days returns the grid of days in a time zone.
func Days(zone *time.Location) Grid { return &calendar{zone: zone, days: 1} }

// Weeks returns the grid of weeks, from Monday, in a time zone.
func Weeks(zone *time.Location) Grid { return &calendar{zone: zone, days: 7} }

// Months returns the grid of months in a time zone.
func Months(zone *time.Location) Grid { return &calendar{zone: zone, months: 1} }

func (c *calendar) first(t int64) Span       { return c.pane(t) }
func (c *calendar) last(t int64) Span        { return c.pane(t) }
func (c *calendar) block(int64) (Span, bool) { return Span{}, false }
func (c *calendar) longest() int64           { return int64(33 * day) }
func (c *calendar) overlaps() bool           { return false }

func (c *calendar) pane(t int64) Span {
	if c.recent.Start <= t && t < c.recent.End {
		return c.recent
	}
	at := time.Unix(0, t).In(c.zone)
	y, m, d := at.Date()
	if c.months > 0 {
		d = 1
	} else if c.days == 7 {
		d -= (int(at.Weekday()) + 6) % 7
	}
	// Where clocks go back across midnight, the old date shows again inside the new window.
	date := time.Date(y, m, d, 0, 0, 0, 0, time.UTC)
	start, end := at, c.begins(date)
	for !end.After(at) {
		date = date.AddDate(0, c.months, c.days)
		start, end = end, c.begins(date)
	}
	c.recent = Span{nanoseconds(start), nanoseconds(end)}
	return c.recent
}

// begins returns the first instant at which the zone's clocks show date, which
// is given as a midnight in UTC, or a later one. time.Date will not do: it
// promises nothing about a midnight that is skipped or comes twice.
func (c *calendar) begins(date time.Time) time.Time {
	for from := date.Add(-day).In(c.zone); ; {
		_, offset := from.Zone()
		midnight := date.Add(-time.Duration(offset) * time.Second)
		if !midnight.After(from) {
			return from
		}
		_, until := from.ZoneBounds()
		if !until.IsZero() && !until.After(from) {
			// Beyond its table of changes, ZoneBounds takes a leap year for a day too short.
			until = from.Add(time.Hour)
		}
		if until.IsZero() || midnight.Before(until) {
			return midnight
		}
		from = until
	}
}

func nanoseconds(t time.Time) int64 {
	switch {
	case t.Before(time.Unix(0, math.MinInt64)):
		return math.MinInt64
	case t.After(time.Unix(0, math.MaxInt64)):
		return math.MaxInt64
	}
	return t.UnixNano()
}
