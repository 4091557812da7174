package eventtime

import (
	"bytes"
	"math"
)

// NeedsYear reports whether the format is a layout without a year, such as
// syslog's "%b %e %H:%M:%S". Only ParseNear can read such a time.
func (p *Parser) NeedsYear() bool { return p.noYear }

// ParseNear is like Parse, but a time without a year takes the year that puts
// it nearest to near, and the earlier of two that are equally near. The
// argument near is in nanoseconds since 1970, and is usually the record's arrival time.
func (p *Parser) ParseNear(text []byte, near int64) (int64, error) {
	if !p.noYear {
		return p.Parse(text)
	}
	var c civil
	if !c.readLayout(bytes.TrimSpace(text), p.layout) {
		return 0, p.layoutMismatch()
	}
	const (
		meanYear = 31556952 // in seconds
		// A time that is this close is nearer than the same date in any other year.
		closeEnough = 180 * secondsPerDay * 1e9
		// The guess can be one year off at New Year, and the nearest 29 February can be four years away.
		mostYears = 5
	)
	guess := int((near/1e9 + 1970*meanYear) / meanYear)
	c.year = guess
	best, err := c.instant(&p.zone)
	least := uint64(math.MaxUint64)
	if err == nil {
		least = distance(best, near)
	}
	if least < closeEnough {
		return best, nil
	}
	for c.year = guess + mostYears; c.year >= guess-mostYears; c.year-- {
		if t, yearErr := c.instant(&p.zone); yearErr == nil && distance(t, near) <= least {
			best, least, err = t, distance(t, near), nil
		}
	}
	return best, err
}

func distance(a, b int64) uint64 { return uint64(max(a, b) - min(a, b)) }
