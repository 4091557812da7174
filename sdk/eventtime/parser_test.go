package eventtime

import (
	"fmt"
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
		{"", "Europe/Dublin", "Wed Jul 1 11:00:00 IST 2026", "2026-07-01T10:00:00Z"},
		{"", "Asia/Kolkata", "Wed Jul 1 15:30:00 IST 2026", "2026-07-01T10:00:00Z"},
		{"", "Europe/Moscow", "2012-07-01 14:00 MSK", "2012-07-01T10:00:00Z"},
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
		{"", "", "2026-03-01T10:00:00 CST", "such as America/Chicago or Asia/Shanghai"},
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

func TestUnknownFormatsGetASuggestion(t *testing.T) {
	for format, want := range map[string]string{
		"unix": "unix_s", "epoch_seconds": "unix_s", "unixms": "unix_ms", "millis": "unix_ms", "UNIX_MS": "unix_ms", "epoch_millis": "unix_ms",
		"ms": "unix_ms", "microseconds": "unix_us", "ns": "unix_ns", "days": "unix_days", "Excel": "excel", "ticks": "dotnet_ticks",
		"windows_filetime": "filetime",

		"yyyy-MM-dd":                     "%Y-%m-%d",
		"yyyy-MM-dd'T'HH:mm:ss.SSSXXX":   "%Y-%m-%dT%H:%M:%S.%f%z",
		"YYYY-MM-DD HH:MM:SS":            "%Y-%m-%d %H:%M:%S",
		"dd/mm/yy hh:mm":                 "%d/%m/%y %H:%M",
		"ddd, MMM D YYYY h:mm A":         "%a, %b %d %Y %I:%M %p",
		"yyyyMMddHHmmssfff":              "%Y%m%d%H%M%S%f",
		"2006-01-02":                     "%Y-%m-%d",
		"2006-01-02T15:04:05.000Z07:00":  "%Y-%m-%dT%H:%M:%S.%f%z",
		"Mon Jan _2 3:04:05.999 PM 2006": "%a %b %e %I:%M:%S%.f %p %Y",
	} {
		_, err := New(format, nil)
		want = strconv.Quote(want)
		if err == nil || !strings.Contains(err.Error(), "mean "+want) && !strings.HasSuffix(err.Error(), "use "+want) {
			t.Errorf("%q: got %v, want %q", format, err, want)
		}
	}
	for _, format := range []string{"rfc3339", "ISO8601", "auto", "2026-03-01", "01/02/2026"} {
		if _, err := New(format, nil); err == nil || !strings.Contains(err.Error(), "leave the format out") {
			t.Errorf("%q: got %v", format, err)
		}
	}
}

func TestWeekAndOrdinalDates(t *testing.T) {
	p := parser(t, "", "")
	for day := time.Date(1955, 1, 1, 0, 0, 0, 0, time.UTC); day.Year() < 1985; day = day.AddDate(0, 0, 1) {
		year, week := day.ISOWeek()
		for _, text := range []string{day.Format("2006-002"), fmt.Sprintf("%d-W%02d-%d", year, week, (day.Weekday()+6)%7+1)} {
			if got, err := p.Parse([]byte(text)); err != nil || got != day.UnixNano() {
				t.Fatalf("%q: got %d, %v, want %v", text, got, err, day)
			}
		}
	}
}

// A spreadsheet writes 5 decimals in a narrow column, and 10 or more in full.
func TestEverySecondOfASpreadsheetsDay(t *testing.T) {
	p := parser(t, "excel", "")
	midnight := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC).Unix()
	for second := range int64(secondsPerDay) {
		for _, decimals := range []int{5, 6, 10, -1} {
			text := strconv.FormatFloat(46082+float64(second)/secondsPerDay, 'f', decimals, 64)
			if got, err := p.Parse([]byte(text)); err != nil || got != (midnight+second)*1e9 {
				t.Fatalf("%s: got %d, %v, want second %d", text, got, err, second)
			}
		}
	}
}

// FuzzFormat checks that no format or text causes a panic, and that a time without a year stays near its arrival.
func FuzzFormat(f *testing.F) {
	for format, text := range map[string]string{
		"%b %e %T": "Feb 29 10:00:05", "%j %-I%p %Z": "366 1pm CEST", "%s%.f": "1772359205.25", "excel": "46082.41672", "yyyy-MM-dd": "",
		"filetime": "134168328050000000", "unix_days": "-0.25", "": "Sun Mar 01 2026 11:00:05 GMT+0100 (CET)",
	} {
		f.Add(format, text, int64(1772359206e9))
	}
	berlin := parser(f, "", "Europe/Berlin").zone.location
	f.Fuzz(func(t *testing.T, format, text string, near int64) {
		p, err := New(format, berlin)
		if err != nil {
			return
		}
		got, err := p.ParseNear([]byte(text), near)
		plain, plainErr := p.Parse([]byte(text))
		switch {
		case !p.NeedsYear() && (got != plain || (err == nil) != (plainErr == nil)):
			t.Fatalf("ParseNear gives %d, %v, and Parse %d, %v", got, err, plain, plainErr)
		case p.NeedsYear() && plainErr == nil:
			t.Fatalf("Parse gives %d without a year", plain)
		case p.NeedsYear() && err == nil && distance(got, near) > 7*366*secondsPerDay*1e9:
			t.Fatalf("%d is far from %d", got, near)
		}
	})
}

// checkLocal compares a parser that has a location with package time. What the parser has read before must make no difference.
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
		"2026-W09-7T11+01[Europe/Paris]", "Sun Mar  1 10:00:05 AM CET 2026", "/Date(-1+0100)/", "[01/Mar/2026:10:00:05 +0000]",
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
		if want, bad := time.Parse(time.RFC3339Nano, text); bad == nil && !strings.HasSuffix(text, ":60") &&
			!strings.Contains(text[len(text)-6:], "24:") {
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
		checkPrinted(t, auto, time.Unix(0, n).In(berlin.zone.location))
		checkLocal(t, berlin, time.Unix(0, n/2), "2006-01-02 15:04:05.999999999")
		checkLocal(t, custom, time.Unix(0, n/2), "Mon _2 Jan 2006 03:04:05.000000000 PM")
	})
}

// checkPrinted reads back the forms in which package time prints a time.
func checkPrinted(t *testing.T, p *Parser, at time.Time) {
	t.Helper()
	if at.Year() < 1970 { // Earlier offsets and abbreviations do not all survive printing.
		return
	}
	at = at.Truncate(time.Second)
	for _, text := range []string{at.String(), at.Format(time.UnixDate), at.Format(time.RubyDate), at.Format(time.RFC1123)} {
		if got, err := p.Parse([]byte(text)); err != nil || got != at.UnixNano() {
			t.Fatalf("%q: got %d, %v, want %d", text, got, err, at.UnixNano())
		}
	}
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
