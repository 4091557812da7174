package eventtime

import (
	"testing"
	"time"
)

func TestYearIsTheNearest(t *testing.T) {
	p := parser(t, "%b %e %H:%M:%S", "Europe/Berlin")
	for at := time.Date(2023, 12, 1, 12, 0, 5, 0, time.UTC); at.Year() < 2026; at = at.AddDate(0, 0, 1) {
		text := at.In(p.zone.location).Format(time.Stamp)
		for _, days := range []int{-182, -1, 0, 1, 182} {
			near := at.AddDate(0, 0, days)
			if got, err := p.ParseNear([]byte(text), near.UnixNano()); err != nil || got != at.UnixNano() {
				t.Fatalf("%q near %v: got %v, %v, want %v", text, near, time.Unix(0, got).UTC(), err, at)
			}
		}
	}
}
