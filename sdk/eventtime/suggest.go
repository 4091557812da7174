package eventtime

import (
	"errors"
	"strconv"
	"strings"
)

// unknownFormat returns the error for a format that is neither a name nor a strftime layout.
func unknownFormat(format string) error {
	name := asciiLower(format)
	layout, nearest := translateLayout(format), nearestName(name)
	choices := "The formats are " + strings.Join(namedFormats, ", ") + ` and strftime layouts such as "%d/%m/%Y %H:%M:%S"`
	advice := "for RFC 3339, leave the format out. " + choices
	switch {
	case layout != "":
		advice = "layouts are written as for strftime, so use " + strconv.Quote(layout)
	case strings.Contains(name, "iso") || strings.Contains(name, "rfc"):
		advice = "leave the format out, since RFC 3339, ISO 8601 and RFC 2822 are read by default. " + choices
	case nearest != "":
		advice = "did you mean " + strconv.Quote(nearest) + "? " + choices
	}
	return errors.New(strconv.Quote(format) + " is not a time format: " + advice)
}

// asciiLower avoids strings.ToLower, which would add Unicode's tables to a plugin.
func asciiLower(s string) string {
	lower := []byte(s)
	for i, c := range lower {
		if c-'A' < 26 {
			lower[i] = c | 0x20
		}
	}
	return string(lower)
}

// synonyms are parts of the names that other tools give to the named formats. The first that matches counts.
var synonyms = [...]struct{ part, format string }{
	{"milli", "unix_ms"}, {"micro", "unix_us"}, {"nano", "unix_ns"},
	{"file", filetime}, {"win", filetime}, {"tick", dotnetTicks}, {"net", dotnetTicks},
	{"exc", excel}, {"exel", excel}, {"xls", excel}, {"serial", excel}, {"sheet", excel}, {"oadate", excel},
	{"day", unixDays}, {"ms", "unix_ms"}, {"sec", "unix_s"}, {"us", "unix_us"}, {"ns", "unix_ns"}, {"_m", "unix_ms"},
	{"unix", "unix_s"}, {"epoch", "unix_s"}, {"posix", "unix_s"}, {"timestamp", "unix_s"},
}

func nearestName(name string) string {
	if name == "s" {
		return "unix_s"
	}
	for _, s := range synonyms {
		// Two letters occur within many words, so they count only at the end.
		if len(s.part) > 2 && strings.Contains(name, s.part) || strings.HasSuffix(name, s.part) {
			return s.format
		}
	}
	return ""
}

// translateLayout returns the strftime layout for one in the style of Go, Java, .NET or Moment. It returns "" if it finds none.
func translateLayout(format string) string {
	for _, layout := range [...]string{fromLetters(format), fromGo(format)} {
		if !strings.Contains(layout, "%p") {
			layout = strings.ReplaceAll(layout, "%I", "%H")
		}
		if _, _, err := compileLayout(layout); err == nil {
			return layout
		}
	}
	return ""
}

// goParts are the parts of Go's reference time. Each comes before any that it starts with.
var goParts = [...]struct{ part, directive string }{
	{"2006", "%Y"}, {"January", "%B"}, {"Jan", "%b"}, {"Monday", "%A"}, {"Mon", "%a"}, {"MST", "%Z"}, {"PM", "%p"}, {"pm", "%p"},
	{"Z07:00", "%z"}, {"Z0700", "%z"}, {"-07:00", "%z"}, {"-0700", "%z"}, {"-07", "%z"},
	{"000000000", "%f"}, {"000000", "%f"}, {"000", "%f"}, {".999999999", "%.f"}, {".999999", "%.f"}, {".999", "%.f"},
	{"01", "%m"}, {"02", "%d"}, {"_2", "%e"}, {"03", "%I"}, {"04", "%M"}, {"05", "%S"}, {"06", "%y"}, {"15", "%H"},
	{"1", "%m"}, {"2", "%d"}, {"3", "%I"},
}

func fromGo(format string) (layout string) {
	for format != "" {
		length, directive := 1, format[:1]
		for _, p := range goParts {
			if strings.HasPrefix(format, p.part) {
				length, directive = len(p.part), p.directive
				break
			}
		}
		if directive[0]-'0' < 10 { // Other digits mean that this is a sample date, and not Go's reference time.
			return ""
		}
		layout, format = layout+directive, format[length:]
	}
	return layout
}

// fromLetters translates a layout such as yyyy-MM-dd'T'HH:mm:ss.SSS. People mix up
// the letters' case, so it tells a month from a minute by what comes before it.
func fromLetters(format string) (layout string) {
	previous, quoted := "", false
	for format != "" {
		length := len(format) - len(strings.TrimLeft(format, format[:1]))
		run := format[:max(length, 1)]
		format = format[len(run):]
		switch {
		case run[0] == '\'':
			quoted = !quoted
		case quoted || run == "T" || (run[0]|0x20)-'a' >= 26:
			layout += run
		default:
			previous = directiveForLetters(run, previous)
			if previous == "" {
				return ""
			}
			layout += previous
		}
	}
	return layout
}

// directiveForLetters translates a run of one letter, given the directive before it. It returns "" for an unknown letter.
func directiveForLetters(run, previous string) string {
	switch letter := run[0] | 0x20; {
	case letter == 'y' && len(run) == 2:
		return "%y"
	case letter == 'y', run == "uuuu":
		return "%Y"
	case letter == 'm' && (previous == "%H" || previous == "%I"):
		return "%M"
	case letter == 'm' && len(run) > 2:
		return "%b"
	case letter == 'm':
		return "%m"
	case run == "DDD":
		return "%j"
	case letter == 'e', letter == 'd' && len(run) > 2:
		return "%a"
	case letter == 'd':
		return "%d"
	case run[0] == 'H':
		return "%H"
	case run[0] == 'h':
		return "%I"
	case letter == 'f', letter == 's' && previous == "%S":
		return "%f"
	case letter == 's':
		return "%S"
	case letter == 'a', run == "tt":
		return "%p"
	case letter == 'x', letter == 'z', run == "K":
		return "%z"
	}
	return ""
}
