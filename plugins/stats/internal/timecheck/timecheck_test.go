package timecheck

import (
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/sdk/eventtime"
)

func parse(t *testing.T, format, text string) (int64, error) {
	t.Helper()
	p, err := eventtime.New(format, nil)
	if err != nil {
		t.Fatal(err)
	}
	return p.Parse([]byte(text))
}

// advise returns the warning about a text, or the fix if the text is rejected.
func advise(t *testing.T, format, text string) string {
	t.Helper()
	c := &Checker{Field: "t", Format: format}
	at, err := parse(t, format, text)
	if err != nil {
		return c.Fix([]byte(text))
	}
	if !Doubtful(at, false) {
		return ""
	}
	_, message := c.Warning([]byte(text), at)
	return message
}

func TestFollowingTheAdviceGivesTheRightDay(t *testing.T) {
	for _, c := range []struct{ format, text string }{
		{"", "46082.416724537"}, {"", "46082"}, {"unix_s", " 46082.5"}, {"unix_ms", "4.6082e4"},
		{"", "20513"}, {"unix_s", "20513"},
		{"", "639079560050000000"}, {"", "6.3907956005e+17"}, {"unix_ns", "639079560050000000"}, {"unix_s", "639079560050000000"},
		{"", "134168328050000000"}, {"dotnet_ticks", "134168328050000000"}, {"filetime", "639079560050000000"},
		{"", "260301"}, {"", "20260301"}, {"", "2026030110"}, {"", "202603011000"}, {"", "20260301100005"}, {"", "20260301100005250"},
		{"excel", "20260301"}, {"unix_ms", "1772359205"}, {"unix_ns", "1772359205000"},
	} {
		advice := advise(t, c.format, c.text)
		_, format, _ := strings.Cut(advice, "set time_format: ")
		format, _, _ = strings.Cut(format, ";")
		at, err := parse(t, strings.Trim(format, `"`), c.text)
		if day := time.Unix(0, at).UTC().Format(time.DateOnly); err != nil || day != "2026-03-01" {
			t.Errorf("%q as %q: the advice %q gives %s, %v", c.text, c.format, advice, day, err)
		}
	}
}

func TestAdvice(t *testing.T) {
	for _, c := range []struct{ format, text, want string }{
		{"", "100005", `field "t" is read as a Unix time in 1970, but it looks like a time of day: if it is one, join it to its date with let`},
		{"unix_s", "235959", "a time of day"},
		{"", "000005", "a time of day"},
		{"", "0517", "a time of day"},
		{"", "90005", "a time of day"},
		{"", "12000", "unix_days; if it is a time of day, join"},
		{"", "0.416724537", "a spreadsheet's time of day"},
		{"", "10:00:05", "DATE || ' ' || TIME"},
		{"", "2461100.5", "in 1970: if that is wrong"},
		{"", "20260231", "in 1970: if that is wrong"},
		{"", "-86400", "in 1969: if that is wrong"},
		{"", "260301100005", "in 1978: if that is wrong"},
		{"", "5000000000", "in 2128: if that is wrong"},
	} {
		if got := advise(t, c.format, c.text); !strings.Contains(got, c.want) {
			t.Errorf("%q as %q: got %q, want %q", c.text, c.format, got, c.want)
		}
	}
}

func TestNoAdvice(t *testing.T) {
	for format, texts := range map[string][]string{
		"":        {"0", "5", "-1", "0.5", "9999", "400000000", "1772359205", "1772359205000000000", "1970-01-01", "2150-01-01", "soon"},
		"unix_s":  {"5", "20260301", "2461100", "5000000000"},
		"unix_ms": {"5000", "86400000"},
		"excel":   {"30000"},
		"%y%m%d":  {"750301", "46082"},
	} {
		for _, text := range texts {
			if got := advise(t, format, text); got != "" {
				t.Errorf("%q as %q: got %q", text, format, got)
			}
		}
	}
}

func TestTenDigitsAreARealTimeIfTheRecordHasAnArrival(t *testing.T) {
	if Doubtful(2026030110e9, true) {
		t.Error("a time in 2034 is doubtful")
	}
}

func TestRepeatedWarningsAllocateNothing(t *testing.T) {
	c := &Checker{Field: "t"}
	texts := [][]byte{[]byte("46082.416724537"), []byte("100005"), []byte("20260301"), []byte("999999")}
	allocations := testing.AllocsPerRun(10, func() {
		for _, text := range texts {
			if name, _ := c.Warning(text, 1e14); name != "time format of t" {
				t.Fatalf("%s: the warning's name is %q", text, name)
			}
		}
	})
	if allocations != 0 {
		t.Errorf("got %v allocations", allocations)
	}
}
