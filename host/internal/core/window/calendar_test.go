package window

import (
	"testing"
	"time"
	_ "time/tzdata"
)

func instant(t *testing.T, text string) int64 {
	t.Helper()
	at, err := time.Parse("2006-01-02T15:04Z07:00", text)
	if err != nil {
		t.Fatal(err)
	}
	return at.UnixNano()
}

func zone(t *testing.T, name string) *time.Location {
	t.Helper()
	z, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return z
}

func TestAwkwardDates(t *testing.T) {
	for _, c := range []struct {
		name                 string
		grid                 func(*time.Location) Grid
		zone, at, start, end string
	}{
		{"25 hours", Days, "America/New_York", "2026-11-01T12:00Z", "2026-11-01T00:00-04:00", "2026-11-02T00:00-05:00"},
		{"skipped midnight", Days, "America/Sao_Paulo", "2018-11-04T12:00Z", "2018-11-04T01:00-02:00", "2018-11-05T00:00-02:00"},
		{"back from midnight", Days, "America/Sao_Paulo", "2019-02-16T23:30-03:00", "2019-02-16T00:00-02:00", "2019-02-17T00:00-03:00"},
		{"midnight twice", Days, "America/Havana", "2023-11-05T00:30-05:00", "2023-11-05T00:00-04:00", "2023-11-06T00:00-05:00"},
		{"back across midnight", Days, "America/St_Johns", "2006-10-28T23:30-03:30", "2006-10-29T00:00-02:30", "2006-10-30T00:00-03:30"},
		{"skipped day", Days, "Pacific/Apia", "2011-12-29T12:00-10:00", "2011-12-29T00:00-10:00", "2011-12-31T00:00+14:00"},
		{"end of a far leap year", Days, "Europe/Berlin", "2096-12-31T12:00Z", "2096-12-31T00:00+01:00", "2097-01-01T00:00+01:00"},
		{"Sunday before 1970", Weeks, "UTC", "1969-12-28T23:59Z", "1969-12-22T00:00Z", "1969-12-29T00:00Z"},
		{"month with a change", Months, "Europe/London", "2026-03-31T22:59Z", "2026-03-01T00:00Z", "2026-04-01T00:00+01:00"},
	} {
		if got, want := c.grid(zone(t, c.zone)).pane(instant(t, c.at)), (Span{instant(t, c.start), instant(t, c.end)}); got != want {
			t.Errorf("%s: got %v to %v", c.name, time.Unix(0, got.Start).UTC(), time.Unix(0, got.End).UTC())
		}
	}
}

func TestCalendarWindowsTileTime(t *testing.T) {
	for _, name := range []string{"America/Santiago", "America/St_Johns", "Asia/Beirut", "Australia/Lord_Howe", "Pacific/Apia",
		"Africa/Casablanca"} {
		z := zone(t, name)
		for unit, grid := range map[string]func(*time.Location) Grid{"day": Days, "week": Weeks, "month": Months} {
			for at := grid(z).pane(instant(t, "2000-01-01T00:00Z")).Start; at < instant(t, "2045-01-01T00:00Z"); {
				w := grid(z).pane(at)
				start, before := time.Unix(0, at).In(z), time.Unix(0, at-1).In(z)
				if w.Start != at || grid(z).pane(w.End-1) != w || start.Day() == before.Day() ||
					unit == "week" && start.Weekday() != time.Monday || unit == "month" && start.Day() != 1 {
					t.Fatalf("the %s from %v is %v", unit, start, w)
				}
				at = w.End
			}
		}
	}
}
