package records

import (
	"slices"
	"strings"
	"testing"
)

// amounts reads cells as a numeric column, and returns what each became, without the notes.
func amounts(cells ...string) []string {
	text := "v\tw\n" + strings.Join(cells, "\t\n") + "\t\n"
	got := transcribe(strings.NewReader(text), Options{Fields: Fields{Needed: []string{"v"}}})
	got = slices.DeleteFunc(got, func(line string) bool { return strings.HasPrefix(line, "note: ") })
	for i := range got {
		got[i] = strings.TrimSuffix(strings.TrimPrefix(got[i], `{"v":`), `,"w":""}`)
	}
	return got
}

func TestNumbersAsSpreadsheetsShowThem(t *testing.T) {
	for want, cells := range map[string][]string{
		"1250.75": {
			"1 250,75", "1\u00a0250,75", "1\u202f250,75", "1\u2009250.75", "1'250.75", "1’250,75", "+1,250.75", "$1,250.75", "1.250,75 €",
		},
		"1250.750":   {"1 250,750", "1'250.750"},
		"1250000":    {"1 250 000", "1'250'000", "1.250.000", "12,50,000", "¥1,250,000", "£ 1250000"},
		"1234567.50": {"12,34,567.50", "₹12,34,567.50"},
		"-12.50":     {"−12.50", "–12,50", "(12.50)", "12,50-", "($12.50)", "$ (12.50)", "-$12.50", "$-12.50", "-12,50\u00a0€", "(12,50 €)"},
		"-7":         {"-7", "−7", "(7)"},
		"0.5":        {".5", ",5"},
		"1.2E+05":    {"1.2E+05", "1,2E+05"},
		"-1.234e-3":  {"-1,234e-3", "−1.234e-3"},

		"12345678901234567890123456789012.345678": {"12 345 678 901 234 567 890 123 456 789 012,345678"},
	} {
		for _, cell := range cells {
			if got := amounts(cell); !slices.Equal(got, []string{want}) {
				t.Errorf("%q became %q, want %s", cell, got, want)
			}
		}
	}
}

func TestWhatIsNoNumberStaysText(t *testing.T) {
	for _, cell := range []string{
		"12%", "12,5 %", "5¢", "5 kg", "EUR 5", "1 25", "1 250 00", "1234 567", "1 250'000", "1,23,4567", "1.23.456", "0 250", "007,5", "5.",
		"+4917012345", "(-5)", "--5", "$5€", "$", "-", "()", "$ -", "1E", "2026-03-01", "10:00",
	} {
		if got := amounts(cell); !slices.Equal(got, []string{`"` + cell + `"`}) {
			t.Errorf("%q became %q", cell, got)
		}
	}
	expect(t, "k;other\n1 250;$5.50", Options{Fields: Fields{Needed: []string{"k"}, Verbatim: []string{"k"}}, Decimal: Point},
		`{"k":"1 250","other":"$5.50"}`)
}

func TestANumberThatIsLeftAsWrittenGetsAWarning(t *testing.T) {
	opts := Options{Fields: Fields{Needed: []string{"k", "v"}, Verbatim: []string{"k"}}}
	expect(t, "k,v\n5%,9%\n1.200,12%", opts, `note: line 2: column "v" has "9%", which stays a text…`,
		`{"k":"5%","v":"9%"}`, `{"k":1.200,"v":"12%"}`)
	expect(t, "k;v\n1.5;1\n1.200;2", opts, `{"k":1.5,"v":1}`, `note: line 3: column "k" has "1.200", which stays as written…`,
		`{"k":1.200,"v":2}`)
}

func TestAColumnKeepsOneCurrencyAndOneMark(t *testing.T) {
	got := amounts("$5", "6", "€7", "1 250", "$2,5", "1 250.5")
	for i, want := range []string{"5", "6", `€7 is in another currency than the cells above it, which have $`, "1250", "2.5", "does not fit"} {
		if got[i] != want && (len(want) < 5 || !strings.Contains(got[i], want)) {
			t.Errorf("cell %d became %q, want %q", i, got[i], want)
		}
	}
}
