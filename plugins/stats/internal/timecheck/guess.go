package timecheck

import (
	"strconv"
	"time"
)

// guess is a set of things that a number could be, other than a Unix time.
type guess uint16

const (
	excelDate guess = 1 << iota
	unixDays
	dotnetTicks
	filetime
	timeOfDay   // 100005
	dayFraction // 0.416724537
	shortDate   // 260301
	dateToDay   // 20260301
	dateToHour
	dateToMinute
	dateToSecond
	dateToMillisecond

	dates = shortDate | dateToDay | dateToHour | dateToMinute | dateToSecond | dateToMillisecond
)

const joinToDate = `join it to its date with let: {joined: DATE || ' ' || TIME}, and set time: joined`

// explanations says what each guess is, and how to read it. The more likely ones come first.
var explanations = [...]struct {
	guess     guess
	what, fix string
}{
	{excelDate, "a spreadsheet's date", "set time_format: excel"},
	{unixDays, "a count of days since 1970", "set time_format: unix_days"},
	{dotnetTicks, "a count of .NET ticks", "set time_format: dotnet_ticks"},
	{filetime, "a Windows FILETIME", "set time_format: filetime"},
	{timeOfDay, "a time of day", joinToDate + ` and a time_format such as "%Y%m%d %H%M%S"`},
	{dayFraction, "a spreadsheet's time of day", "add its date with let: {joined: DATE + TIME}, and set time: joined and time_format: excel"},
	{shortDate, "a date", `set time_format: "%y%m%d"`},
	{dateToDay, "a date", `set time_format: "%Y%m%d"`},
	{dateToHour, "a date", `set time_format: "%Y%m%d%H"`},
	{dateToMinute, "a date", `set time_format: "%Y%m%d%H%M"`},
	{dateToSecond, "a date", `set time_format: "%Y%m%d%H%M%S"`},
	{dateToMillisecond, "a date", `set time_format: "%Y%m%d%H%M%S%f"`},
}

// advice says how to read each guess in the set. It is "" for the empty set.
func (g guess) advice() (advice string) {
	for _, e := range explanations {
		switch {
		case g&e.guess == 0:
		case advice == "":
			advice = "it looks like " + e.what + ": if it is one, " + e.fix
		default:
			advice += "; if it is " + e.what + ", " + e.fix
		}
	}
	return advice
}

// number is a time field's value, if that is a number.
type number struct {
	text     []byte
	value    float64
	isDigits bool // the text has no sign, point or exponent
}

func readNumber(text []byte) (n number, ok bool) {
	n = number{text: text, isDigits: true}
	for i, c := range text {
		switch {
		case c-'0' < 10:
			n.value = n.value*10 + float64(c-'0')
		case c == '.' || c|0x20 == 'e' || (c == '-' || c == '+') && (i == 0 || text[i-1]|0x20 == 'e'):
			n.isDigits = false
		default:
			return n, false
		}
	}
	if n.isDigits {
		return n, len(text) > 0
	}
	value, err := strconv.ParseFloat(string(text), 64)
	n.value = value
	return n, err == nil
}

func (n *number) guesses() (g guess) {
	const (
		ticksPerSecond              = 1e7
		dotnetTo1970, windowsTo1970 = 62135596800, 11644473600 // in seconds
		from, to                    = year1980 / 1e9, year2100 / 1e9
	)
	switch v := n.value; {
	case v > 0 && v < 1 && len(n.text) >= len("0.41667"):
		g = dayFraction
	case v >= smallNumber && v < 29221: // 1997 to 2049
		g = unixDays
	case v >= 29221 && v < 73051: // 1980 to 2099
		g = excelDate
	case v >= (windowsTo1970+from)*ticksPerSecond && v < (windowsTo1970+to)*ticksPerSecond:
		g = filetime
	case v >= (dotnetTo1970+from)*ticksPerSecond && v < (dotnetTo1970+to)*ticksPerSecond:
		g = dotnetTicks
	}
	if n.isDigits {
		g |= digitGuesses(n.text)
	}
	return g
}

// digitGuesses looks for a date or a time of day that is written without separators.
func digitGuesses(digits []byte) (g guess) {
	switch len(digits) {
	case len("1504"): // Without its leading zero, this would be a small number.
		if digits[0] == '0' && isClock(digits) {
			g = timeOfDay
		}
	case len("90405"): // The hour has lost its leading zero.
		if pair(digits, 1) < 60 && pair(digits, 3) < 60 {
			g = timeOfDay
		}
	case len("150405"):
		if isClock(digits) {
			g = timeOfDay
		}
		if isDate(2000+pair(digits, 0), digits[2:]) {
			g |= shortDate
		}
	case 8, 10, 12, 14, 17:
		year := pair(digits, 0)*100 + pair(digits, 2)
		if year >= 1990 && year <= 2099 && isDate(year, digits[4:]) && isClock(digits[8:]) {
			g = dateToDay << ((len(digits) - 8) / 2)
		}
	}
	return g
}

func pair(digits []byte, i int) int { return int(digits[i]-'0')*10 + int(digits[i+1]-'0') }

// isDate reports whether digits start with a month and a day that the year has.
func isDate(year int, digits []byte) bool {
	month, day := pair(digits, 0), pair(digits, 2)
	return month >= 1 && month <= 12 && time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC).Day() == day
}

// isClock reports whether the hour, the minute and the second are in range, as far as digits has them.
func isClock(digits []byte) bool {
	for i, limit := range [...]int{24, 60, 60} {
		if len(digits) >= 2*i+2 && pair(digits, 2*i) >= limit {
			return false
		}
	}
	return true
}
