package eventtime

import (
	"errors"
	"math"
	"strconv"
	"time"
)

// zone turns local times into UTC. Looking up an offset is slow, so it caches
// the last one, with the range of local times that are at least two days from any change.
type zone struct {
	location         *time.Location
	from, to, offset int64
}

func (z *zone) toUTC(local int64) int64 {
	if z.from <= local && local < z.to {
		return local - z.offset
	}
	before, after := z.offsetAt(local-secondsPerDay), z.offsetAt(local+secondsPerDay)
	if before != after {
		if z.offsetAt(local-before) != before && z.offsetAt(local-after) == after {
			return local - after
		}
		return local - before
	}
	start, end := time.Unix(local, 0).In(z.location).ZoneBounds()
	z.from, z.to, z.offset = start.Unix()+2*secondsPerDay, end.Unix()-2*secondsPerDay, z.offsetAt(local)
	if end.IsZero() {
		z.to = math.MaxInt64
	}
	return local - z.offset
}

func (z *zone) offsetAt(seconds int64) int64 {
	_, offset := time.Unix(seconds, 0).In(z.location).Zone()
	return int64(offset)
}

// abbreviations are read without a location. Their offsets are in minutes east of UTC.
// PST is as RFC 2822 defines it, although the Philippines use it too.
var abbreviations = [...]struct {
	name    string
	minutes int16
}{
	{"UTC", 0}, {"GMT", 0}, {"Etc/UTC", 0},
	{"WET", 0}, {"WEST", 60}, {"CET", 60}, {"CEST", 120}, {"EET", 120}, {"EEST", 180},
	{"EST", -300}, {"EDT", -240}, {"MST", -420}, {"MDT", -360}, {"PST", -480}, {"PDT", -420},
	{"AKST", -540}, {"AKDT", -480}, {"HST", -600},
	{"WAT", 60}, {"CAT", 120}, {"SAST", 120}, {"EAT", 180},
	{"PKT", 300}, {"WIB", 420}, {"HKT", 480}, {"SGT", 480}, {"JST", 540}, {"KST", 540},
	{"AWST", 480}, {"ACST", 570}, {"ACDT", 630}, {"AEST", 600}, {"AEDT", 660}, {"NZST", 720}, {"NZDT", 780},
}

// ambiguous lists common abbreviations that have several meanings, with zones that settle them.
var ambiguous = [...]struct{ name, zones string }{
	{"CST", "America/Chicago or Asia/Shanghai"},
	{"CDT", "America/Chicago or America/Havana"},
	{"IST", "Asia/Kolkata, Europe/Dublin or Asia/Jerusalem"},
	{"BST", "Europe/London"},
	{"AST", "America/Halifax"},
}

// offsetOfName returns the offset, in seconds, that a zone's name or abbreviation means at a local time.
func (z *zone) offsetOfName(name []byte, local int64) (int64, error) {
	if z.location != nil {
		// The days before and after settle a time near a change of the clocks. The
		// half years settle an abbreviation for winter that is written in summer.
		at := z.toUTC(local)
		for _, days := range [...]int64{0, 1, -1, 182, -182} {
			abbreviation, offset := time.Unix(at+days*secondsPerDay, 0).In(z.location).Zone()
			if string(name) == abbreviation || string(name) == z.location.String() {
				return int64(offset), nil
			}
		}
	}
	for i := range abbreviations {
		if string(name) == abbreviations[i].name {
			return int64(abbreviations[i].minutes) * 60, nil
		}
	}
	subject := "the zone " + strconv.Quote(string(name))
	for _, a := range ambiguous {
		if string(name) == a.name {
			return 0, errors.New(subject + " is ambiguous: set the time zone that is meant, such as " + a.zones + ", or write an offset")
		}
	}
	return 0, errors.New(subject + " comes without an offset: set a time zone that has this name or abbreviation, or write an offset")
}

// offset takes +01, +0100, +01:00 or +1:00, and returns seconds east of UTC.
// With shortHour it also takes +1.
func (s *scanner) offset(shortHour bool) int {
	sign, minutes, least := s.sign(), 0, 2
	if _, next := s.digitsAhead(); shortHour || next == ':' {
		least = 1
	}
	hours := s.number(least, 2)
	if s.take(':') || s.atDigit() {
		minutes = s.number(2, 2)
	}
	s.require(hours < 24 && minutes < 60)
	return sign * (hours*3600 + minutes*60)
}

// zoneName takes an abbreviation of three to five capitals, or a name such as
// Europe/Paris. It returns nil if neither comes next.
func (s *scanner) zoneName() []byte {
	const longest = 40 // The longest name in the zone database has 32 characters.
	start := s.i
	for s.peek()-'A' < 26 {
		s.i++
	}
	capitals := s.i - start
	if capitals >= 3 && capitals <= 5 && !s.atLetter() && s.peek() != '/' {
		return s.text[start:s.i]
	}
	for s.atLetter() {
		s.i++
	}
	if capitals > 0 && s.take('/') {
		for s.i-start < longest && s.oneOf("/_+-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz") {
			continue
		}
		return s.text[start:s.i]
	}
	s.i = start
	return nil
}
