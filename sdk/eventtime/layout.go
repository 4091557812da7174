package eventtime

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// optionalFraction is the letter that %.f has in a compiled layout.
const optionalFraction = '.'

// The letters of the directives that give the same part of a time.
const (
	monthLetters = "mbB"
	dayLetters   = "de"
	hourLetters  = "HI"
)

// directive is one directive of a layout, with the literal text before it.
type directive struct {
	before string
	letter byte
}

func (d directive) is(letters string) bool { return strings.IndexByte(letters, d.letter) >= 0 }

// directives lists those of one layout in order. The last has the letter 0, and holds the text that ends the layout.
type directives []directive

func (ds directives) count(letters string) (n int) {
	for _, d := range ds {
		if d.is(letters) {
			n++
		}
	}
	return n
}

func (ds directives) has(letters string) bool { return ds.count(letters) > 0 }

// compileLayout checks a layout. It returns it with shorthands written out, synonyms replaced and flags removed.
func compileLayout(format string) (layout string, used directives, err error) {
	layout, problem := expandLayout(format)
	if problem == "" {
		used = listDirectives(layout)
		problem = used.problem()
	}
	if problem != "" {
		return "", nil, errors.New("the time format " + strconv.Quote(format) + " " + problem)
	}
	return layout, used, nil
}

func expandLayout(format string) (layout, problem string) {
	var out []byte
	for s := (scanner{text: []byte(format)}); !s.done(); {
		start := s.i
		if !s.take('%') {
			out = append(out, s.peek())
			s.i++
			continue
		}
		s.oneOf("-_0^#:") // Flags say how to pad or to print, which makes no difference to reading.
		point := s.take('.')
		width := s.skipDigits()
		if s.done() {
			return "", "ends in %: write %% for a percent sign"
		}
		letter := s.peek()
		s.i++
		expansion := expandDirective(letter)
		switch {
		case expansion == "" || (point || width > 0) && expansion != "%f":
			return "", "has the unknown directive " + strconv.Quote(format[start:s.i]) + ": " + directiveHint(letter)
		case point:
			out = append(out, '%', optionalFraction)
		default:
			out = append(out, expansion...)
		}
	}
	return string(out), ""
}

// expandDirective returns "" for an unknown letter.
func expandDirective(letter byte) string {
	switch letter {
	case 'F':
		return "%Y-%m-%d"
	case 'D':
		return "%m/%d/%y"
	case 'T':
		return "%H:%M:%S"
	case 'R':
		return "%H:%M"
	case 'k':
		return "%H"
	case 'l':
		return "%I"
	case 'P':
		return "%p"
	case 'L', 'N':
		return "%f"
	case 'Y', 'y', 'm', 'b', 'B', 'd', 'e', 'j', 'a', 'A', 'H', 'I', 'p', 'M', 'S', 'f', 's', 'z', 'Z', '%':
		return string([]byte{'%', letter})
	}
	return ""
}

func directiveHint(letter byte) string {
	switch letter {
	case 'i':
		return "use %M for the minute, and %S for the second"
	case 'h':
		return "use %H for the hour, or %b for the month's name"
	}
	return "use %Y %y %m %b %B %d %e %j %a %A %H %I %p %M %S %f %s %z %Z %F %D %T %R"
}

func listDirectives(layout string) (used directives) {
	for {
		before, rest, found := strings.Cut(layout, "%")
		if !found {
			return append(used, directive{before: before})
		}
		used = append(used, directive{before, rest[0]})
		layout = rest[1:]
	}
}

// problem says what is wrong with a layout and how to correct it, or returns "".
//
// The rules are narrow, because unusual layouts can be right. A file's path may
// repeat the date, as in "%Y/%m/%d/%F", and a part may be constant, as in "%F 00:%M".
func (ds directives) problem() string {
	if ds.has("s") {
		return ds.unixProblem()
	}
	if problem := ds.misplacedProblem(); problem != "" {
		return problem
	}
	switch {
	case !ds.has("j") && !ds.has(monthLetters) && !ds.has("Yy"+dayLetters):
		return "has no date: a time of day alone is not an event time, so join it to its date and add %Y, %m and %d"
	case !ds.has("j") && !ds.has(monthLetters):
		return "has no month: add %m (%M is the minute)"
	case !ds.has("j") && !ds.has(dayLetters):
		return "has no day: add %d"
	case ds.has("I") && !ds.has("p"):
		return "needs %I and %p together: add %p for AM or PM, or use %H for hours from 0 to 23"
	case ds.has("p") && !ds.has("I"):
		return "needs %I and %p together: use %I for hours from 1 to 12, since %H runs from 0 to 23"
	case ds.lacks(hourLetters, "M"):
		return "has minutes but no hour: add %H (%M is the minute, and %m the month)"
	case ds.lacks("M", "S"):
		return "has seconds but no minute: add %M"
	case ds.lacks("S", "f."):
		return "has a fraction of a second but no second: write %S.%f"
	}
	return ""
}

// unixProblem checks a layout that has %s.
func (ds directives) unixProblem() string {
	next := ds[slices.IndexFunc(ds, func(d directive) bool { return d.is("s") })+1]
	switch {
	case ds.has("YymbBdejHIMS"):
		return "has %s, which is a whole Unix time: use %S for the second"
	case next.is(numeric) && next.before == "":
		return "has digits straight after %s: use unix_ms, unix_us or unix_ns"
	}
	return ""
}

// misplacedProblem looks for a directive that stands where another belongs.
func (ds directives) misplacedProblem() string {
	minuteFollowsHour, monthFollowsHour := false, false
	for i, d := range ds {
		for _, foreign := range [...]string{"yyyy", ":mm", ":ss", ".SSS"} {
			if strings.Contains(d.before, foreign) {
				return "has " + strconv.Quote(foreign) + ", which is not strftime: write each part with %, as in \"%Y-%m-%d %H:%M:%S.%f\""
			}
		}
		if i == 0 || d.letter == 0 {
			continue
		}
		previous, next := ds[i-1], ds[i+1]
		switch {
		case d.is("HMS") && d.letter == previous.letter && (d.before == ":" || d.before == "." || d.before == "," || d.before == ""):
			return "has %" + string(d.letter) + " twice in a row: a time of day is %H:%M:%S, and its fraction is %f"
		case !previous.is(hourLetters):
		case d.is("S") && next.is("M"):
			return "has %S before %M: write %H:%M:%S"
		case d.is("M"):
			minuteFollowsHour = true
		case d.is("m") && (d.before == ":" || next.is("S") || d.before != " " && ds.count(monthLetters) > ds.count(dayLetters)):
			monthFollowsHour = true
		}
	}
	switch {
	case !monthFollowsHour || minuteFollowsHour:
	case ds.has("M"):
		return "has %m and %M the wrong way round: %m is the month, and %M the minute"
	case ds.count("m") > 1:
		return "has %m twice and no %M: write %M for the minute, since %m is the month"
	case ds.count(monthLetters+"j") > 1:
		return "has the month twice and no %M: write %M for the minute, since %m is the month"
	}
	return ""
}

// lacks reports whether the layout has the smaller part of a time without the
// larger one. Literal digits before the smaller part count as the larger one.
func (ds directives) lacks(larger, smaller string) bool {
	return !ds.has(larger) && slices.ContainsFunc(ds, func(d directive) bool {
		return d.is(smaller) && !strings.ContainsAny(d.before, "0123456789")
	})
}
