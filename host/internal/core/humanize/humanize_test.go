package humanize

import (
	"math"
	"testing"
	"time"
)

func TestDurations(t *testing.T) {
	for _, c := range []struct {
		d                                 time.Duration
		exact, decimal, rounded, measured string
	}{
		{0, "0s", "0s", "0s", "0s"},
		{1234, "1us234ns", "1us234ns", "1us234ns", "1us"},
		{1600 * time.Microsecond, "1ms600us", "1ms600us", "2ms", "2ms"},
		{1234 * time.Millisecond, "1s234ms", "1.234s", "1.2s", "1.23s"},
		{45678 * time.Millisecond, "45s678ms", "45.678s", "46s", "45.68s"},
		{time.Hour + 40*time.Second, "1h40s", "1h40s", "1h1m", "1h1m"},
		{day + 100*time.Minute, "1d1h40m", "1d1h40m", "1d2h", "1d1h"},
		{1100 * day, "1100d", "1100d", "3 years", "1100d"},
		{-90 * time.Second, "-1m30s", "-1m30s", "-1m30s", "-1m30s"},
	} {
		got := [...]string{Duration(c.d), DecimalDuration(c.d), RoundedDuration(c.d), MeasuredDuration(c.d)}
		if want := [...]string{c.exact, c.decimal, c.rounded, c.measured}; got != want {
			t.Errorf("%v: got %q, want %q", c.d, got, want)
		}
	}
}

func TestFormats(t *testing.T) {
	for i, c := range []struct{ got, want string }{
		{Duration(math.MinInt64), "-106751d23h47m16s854ms775us808ns"},
		{Time(time.Date(2026, 3, 1, 11, 0, 0, 5e8, time.FixedZone("", 3600))), "2026-03-01T10:00:00.5Z"},
		{OptionalTime(time.Time{}), ""},
		{UnixNano(-1), "1969-12-31T23:59:59.999999999Z"},
		{Bytes(0), "0B"},
		{Bytes(1 << 30), "1GiB"},
		{Bytes(16e6), "16MB"},
		{Bytes(1025), "1025B"},
		{MemorySize(1 << 30), "1024MiB"},
		{MemorySize(64 << 10), "64KiB"},
		{MemorySize(1000), "1000 bytes"},
		{Count(0, "window"), "0 windows"},
		{Count(1, "window"), "1 window"},
		{CountWith(2, "event is", "events are"), "2 events are"},
		{Truncate("aé", 3), "aé"},
		{Truncate("aé", 2), "a…"},
		{TruncateRunes("éé", 2), "éé"},
		{TruncateRunes("ééé", 2), "éé…"},
		{Fit("a\xffb", 5), "a\uFFFDb"},
		{Fit("aéééé", 5), "a…"},
	} {
		if c.got != c.want {
			t.Errorf("case %d: got %q, want %q", i, c.got, c.want)
		}
	}
}
