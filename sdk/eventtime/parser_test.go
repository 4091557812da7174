package eventtime

import (
	"math"
	"math/big"
	"strconv"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func parser(t testing.TB, format, zone string) *Parser {
	t.Helper()
	location, err := time.LoadLocation(zone)
	if err != nil {
		t.Fatal(err)
	}
	p, err := New(format, location)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestParse(t *testing.T) {
	const newYork = "America/New_York"
	for _, c := range []struct{ format, zone, text, want string }{
		{"", "", "2026-03-01 10:00:00.5+0100", "2026-03-01T09:00:00.5Z"},
		{"", "", " 2026-03-01t10:00:00,1234567899z ", "2026-03-01T10:00:00.123456789Z"},
		{"", "", "2026/3/1 9:05 -02", "2026-03-01T11:05:00Z"},
		{"", "", "2024-02-29 10:00:00 UTC", "2024-02-29T10:00:00Z"},
		{"", "", "2016-12-31T23:59:60Z", "2016-12-31T23:59:59.999999999Z"},
		{"", newYork, "2026-03-01", "2026-03-01T05:00:00Z"},
		{"", newYork, "2026-03-01T00:00:00Z", "2026-03-01T00:00:00Z"},
		{"", newYork, "2026-03-08 02:30:00", "2026-03-08T07:30:00Z"},
		{"", newYork, "2026-11-01 01:30:00", "2026-11-01T05:30:00Z"},
		{"", "Europe/Berlin", "2026-10-25 02:30:00", "2026-10-25T00:30:00Z"},
		{"", "", "1700000000.123456789", "2023-11-14T22:13:20.123456789Z"},
		{"", "", "1.7e12", "2023-11-14T22:13:20Z"},
		{"", "", "100000000000", "1973-03-03T09:46:40Z"},
		{"", "", "100000000000000", "1973-03-03T09:46:40Z"},
		{"", "", "100000000000000000", "1973-03-03T09:46:40Z"},
		{"", "", "-1.5", "1969-12-31T23:59:58.5Z"},
		{"", "", "-0.0000000001", "1969-12-31T23:59:59.999999999Z"},
		{"", "", "2262-04-11T23:47:16.854775807Z", "2262-04-11T23:47:16.854775807Z"},
		{"", "", "1677-09-21T00:12:43.145224192Z", "1677-09-21T00:12:43.145224192Z"},
		{"unix_ms", "", "5", "1970-01-01T00:00:00.005Z"},
		{"%d/%m/%Y %H:%M", newYork, "3/4/2026 9:00", "2026-04-03T13:00:00Z"},
		{"%D %I:%M %p", "", "03/04/69 12:05 am", "1969-03-04T00:05:00Z"},
		{"%d/%b/%Y:%T %z", "", "10/Oct/2000:13:55:36 -0700", "2000-10-10T20:55:36Z"},
		{"%A, %B %e %Y %I%p", "", "Sunday, March  1 2026 1PM", "2026-03-01T13:00:00Z"},
		{"%Y%m%d%H%M%S.%f", "", "20260301100005.25", "2026-03-01T10:00:05.25Z"},
		{"%Y-%j%%", "", "2024-366%", "2024-12-31T00:00:00Z"},

		{"", "", "99999999999", "outside the years"},
		{"", "", "2262-04-11T23:47:16.854775808Z", "outside the years"},
		{"", "", "1677-09-21T00:12:43.145224191Z", "outside the years"},
		{"", "", "0000-01-01T00:00:00Z", "outside the years"},
		{"unix_s", "", "1700000000000", "suggests the format unix_ms"},
		{"unix_s", "", "2026-03-01T10:00:00Z", "needs a number"},
		{"", "", "03/04/2026 10:00", "never guessed"},
		{"", "", "13.04.2026", "never guessed"},
		{"", "", "1700000000,5", "decimal comma"},
		{"", "", "2026-02-29T10:00:00Z", "no such date"},
		{"", "", "2026-02-28T24:00:00Z", "no such time"},
		{"", "", "2026-03-01T10:00:00 EST", "not a time"},
		{"", "", "soon", "not a time"},
		{"", "", "", "not a time"},
		{"%Y-%j", "", "2026-366", "no such date"},
		{"%Y%m%d", "", "2026111", "does not fit"},
	} {
		n, err := parser(t, c.format, c.zone).Parse([]byte(c.text))
		got := time.Unix(0, n).UTC().Format(time.RFC3339Nano)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%q as %q in %q: got %s, want %s", c.text, c.format, c.zone, got, c.want)
		}
	}
}

func TestBadFormats(t *testing.T) {
	for format, want := range map[string]string{
		"2006-01-02": "strftime", "%F %Q": `"%Q"`, "%F %": "ends in %",
		"%Y-%M-%d": "no month", "%Y-%m": "no day", "%F %I:%M": "%I and %p",
	} {
		if _, err := New(format, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", format, err, want)
		}
	}
}

// checkLocal holds a parser with a location to package time, whatever it has read before.
func checkLocal(t *testing.T, p *Parser, at time.Time, layout string) {
	t.Helper()
	text := at.In(p.zone.location).Format(layout)
	n, err := p.Parse([]byte(text))
	if back := time.Unix(0, n).In(p.zone.location); err != nil || back.After(at) || back.Format(layout) != text {
		t.Fatalf("%q is %v (%v), want %v or an earlier time that reads the same", text, back, err, at)
	}
}

func TestLocalTimesAcrossChanges(t *testing.T) {
	for _, zone := range []string{"America/New_York", "Australia/Lord_Howe", "Pacific/Apia", "Asia/Kolkata"} {
		p := parser(t, "", zone)
		for at := time.Date(2011, 1, 1, 0, 0, 0, 0, time.UTC); at.Year() < 2014; at = at.Add(97 * time.Minute) {
			checkLocal(t, p, at, time.DateTime)
		}
	}
}

func FuzzParse(f *testing.F) {
	for i, text := range []string{
		"2026-03-01T10:00:00.123Z", "1969-12-31T23:59:59-05:30", "2024-02-29 00:00:00+0100", "2262-04-11T23:47:16.854775807Z",
		"1700000000.5", "-1e-10", "9223372036854775807", "-9223372036.854775808", "3/4/2026",
	} {
		f.Add(text, int64(i-4)*2e18+1)
	}
	auto, berlin, custom := parser(f, "", ""), parser(f, "", "Europe/Berlin"), parser(f, "%a %e %b %Y %I:%M:%S.%f %p", "America/Sao_Paulo")
	seconds := parser(f, "unix_s", "")
	f.Fuzz(func(t *testing.T, text string, n int64) {
		got, err := auto.Parse([]byte(text))
		if plain, plainErr := auto.parse([]byte(text)); (err == nil) != (plainErr == nil) || got != plain {
			t.Fatalf("%q: %d, %v by the short way and %d, %v by the long", text, got, err, plain, plainErr)
		}
		// Package time also takes offsets of 24 hours and 60 minutes.
		if want, bad := time.Parse(time.RFC3339Nano, text); bad == nil && !strings.HasSuffix(text, ":60") && !strings.Contains(text[len(text)-6:], "24:") {
			if fits := time.Unix(0, want.UnixNano()).Equal(want); fits != (err == nil) || fits && got != want.UnixNano() {
				t.Fatalf("%q: got %d, %v, want %v", text, got, err, want)
			}
		} else if bad != nil && err == nil && strings.Contains(bad.Error(), "out of range") && !strings.Contains(text, ":60") &&
			len(text) == len("2006-01-02T15:04:05Z") && text[16] == ':' {
			t.Fatalf("%q: got %d, want %v", text, got, bad)
		}
		checkDecimal(t, seconds, text)
		_, _ = custom.Parse([]byte(text))

		for _, p := range []*Parser{auto, seconds} {
			want, err := p.Parse(strconv.AppendInt(nil, n, 10))
			if got, ok := p.ParseInt(n); ok && (err != nil || got != want) {
				t.Fatalf("ParseInt(%d) = %d, want %d, %v", n, got, want, err)
			}
		}
		checkLocal(t, berlin, time.Unix(0, n/2), "2006-01-02 15:04:05.999999999")
		checkLocal(t, custom, time.Unix(0, n/2), "Mon _2 Jan 2006 03:04:05.000000000 PM")
	})
}

func checkDecimal(t *testing.T, seconds *Parser, text string) {
	t.Helper()
	if _, exponent, _ := strings.Cut(strings.ToLower(text), "e"); len(exponent) > 4 || strings.Trim(text, "0123456789.eE+-") != "" {
		return
	}
	got, err := seconds.Parse([]byte(text))
	exact, ok := new(big.Rat).SetString(text)
	if ok {
		exact.Mul(exact, big.NewRat(1e9, 1))
		want := new(big.Int).Div(exact.Num(), exact.Denom())
		ok = want.IsInt64()
		if ok && want.Int64() != got {
			t.Fatalf("%q: got %d, want %v", text, got, want)
		}
	}
	if ok != (err == nil) {
		t.Fatalf("%q: got %d, %v, want %v within ±%d", text, got, err, exact, int64(math.MaxInt64))
	}
}
