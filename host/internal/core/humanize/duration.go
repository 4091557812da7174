// Package humanize formats durations, times, sizes, counts and long texts for people to read.
//
// Some of its output ends up in results, headers and stored definitions, such as the reason for
// rejecting a record. To format something differently, add a function and leave these as they are.
package humanize

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

const day = 24 * time.Hour

var durationUnits = []struct {
	name string
	size time.Duration
}{
	{"d", day}, {"h", time.Hour}, {"m", time.Minute}, {"s", time.Second},
	{"ms", time.Millisecond}, {"us", time.Microsecond}, {"ns", time.Nanosecond},
}

// Duration formats d exactly, in the syntax of a pipeline file: 1d2h, 1s500ms.
func Duration(d time.Duration) string {
	if d == 0 {
		return "0s"
	}
	var text []byte
	rest := uint64(d)
	if d < 0 {
		text, rest = append(text, '-'), -rest
	}
	for _, u := range durationUnits {
		if size := uint64(u.size); rest >= size {
			text = append(strconv.AppendUint(text, rest/size, 10), u.name...)
			rest %= size
		}
	}
	return string(text)
}

// DecimalDuration is like [Duration], but formats seconds as people type them: 1.5s, not 1s500ms.
func DecimalDuration(d time.Duration) string {
	if d > time.Second && d < time.Minute && d%time.Millisecond == 0 {
		return d.String()
	}
	return Duration(d)
}

// RoundedDuration formats d for use in a sentence, with no more precision than a reader needs: 1.2s, 45s, 3 years.
func RoundedDuration(d time.Duration) string {
	switch size := d.Abs(); {
	case size >= 730*day:
		return fmt.Sprintf("%d years", d/(365*day+day/4))
	case size >= day:
		d = d.Round(time.Hour)
	case size >= time.Hour:
		d = d.Round(time.Minute)
	case size >= 10*time.Second:
		d = d.Round(time.Second)
	case size >= time.Second:
		return d.Round(100 * time.Millisecond).String()
	case size >= time.Millisecond:
		d = d.Round(time.Millisecond)
	}
	return Duration(d)
}

// MeasuredDuration formats a measurement with enough digits to compare it with others in a table: 1.23s, 45.68s.
func MeasuredDuration(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return Duration(d.Round(time.Microsecond))
	case d < time.Second:
		return Duration(d.Round(time.Millisecond))
	case d < time.Minute:
		return strconv.FormatFloat(math.Round(d.Seconds()*100)/100, 'f', -1, 64) + "s"
	case d < time.Hour:
		return Duration(d.Round(time.Second))
	case d < day:
		return Duration(d.Round(time.Minute))
	}
	return Duration(d.Truncate(time.Hour))
}
