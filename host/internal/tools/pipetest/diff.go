package pipetest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/watermark"
)

// Failure says why a test failed.
type Failure struct {
	Line    int // in the test file
	Summary string
	Details []string
}

// output is a result, a late record or a rejection, as replay prints it.
type output struct {
	channel channel
	line    string
}

func (o output) fields() map[string]any {
	fields, _ := decode([]byte(o.line)).(map[string]any)
	return fields
}

// String leaves out the fields that a test cannot check.
func (o output) String() string {
	line := o.line
	if _, rest, ok := strings.Cut(line, `,"key":`); ok && o.channel == results {
		line = `{"key":` + strings.Replace(rest, `,"generation":1,`, ",", 1)
	}
	return shorten(line)
}

// verify returns how the outputs and the watermark differ from e. line is that of the expect step.
func (e *expectation) verify(line int, outputs []output, w int64) (failures []Failure) {
	for c := range channels {
		want := &e.outputs[c]
		if want.any {
			continue
		}
		got := slices.DeleteFunc(slices.Clone(outputs), func(o output) bool { return o.channel != c })
		if details, same := want.diff(got); !same {
			summary := fmt.Sprintf("expected %s, got %d", counted(want.count, channelNouns[c]), len(got))
			if want.count == len(got) {
				summary = channelNouns[c] + "s differ"
			}
			failures = append(failures, Failure{cmp.Or(want.line, line), summary + " (- expected, + got)", details})
		}
	}
	if e.watermarkLine > 0 && w != e.watermark {
		summary := fmt.Sprintf("watermark: expected %s, got %s", watermarkText(e.watermark), watermarkText(w))
		failures = append(failures, Failure{Line: e.watermarkLine, Summary: summary})
	}
	return failures
}

// shownLines limits a diff, so that it fits on the screen.
const shownLines = 40

func (w *wanted) diff(got []output) (lines []string, same bool) {
	if len(w.patterns) == 0 && w.count == len(got) {
		return nil, true
	}
	fields := make([]map[string]any, len(got))
	if len(w.patterns) > 0 {
		for i, o := range got {
			fields[i] = o.fields()
		}
	}
	var missing []*pattern
	next, first := 0, -1 // the first output not yet shown, and the first line that differs
	// gap shows the patterns and outputs between two matches, paired as far as they go.
	gap := func(end int) {
		for i := 0; i < len(missing) || next < end; i++ {
			if first < 0 {
				first = len(lines)
			}
			if i < len(missing) {
				lines = append(lines, fmt.Sprintf("- %s  (line %d)", shorten(missing[i].text), missing[i].line))
			}
			if next == end {
				continue
			}
			lines = append(lines, "+ "+got[next].String())
			if i < len(missing) {
				for _, difference := range missing[i].differences(fields[next]) {
					lines = append(lines, "    "+difference)
				}
			}
			next++
		}
		missing = nil
	}
	for i := range w.patterns {
		p := &w.patterns[i]
		from, to := next, len(got)
		if len(got) == len(w.patterns) {
			from, to = i, i+1 // with equal counts, compare each output with the pattern at the same index
		}
		at := slices.IndexFunc(fields[from:to], func(f map[string]any) bool { return len(p.differences(f)) == 0 })
		if at < 0 {
			missing = append(missing, p)
			continue
		}
		gap(from + at)
		lines, next = append(lines, "  "+got[next].String()), next+1
	}
	gap(len(got))
	if first < 0 && w.count == len(got) {
		return nil, true
	}
	const context = 3
	if first > context+1 {
		lines = append([]string{fmt.Sprintf("  … %d as expected", first-context)}, lines[first-context:]...)
	}
	if len(lines) > shownLines+1 {
		lines = append(lines[:shownLines], fmt.Sprintf("  … and %d more lines", len(lines)-shownLines))
	}
	return lines, false
}

func counted(n int, noun string) string {
	if n == 0 {
		return "no " + noun
	}
	return humanize.Count(n, noun)
}

func watermarkText(w int64) string {
	switch w {
	case watermark.None:
		return "none"
	case watermark.End:
		return "end"
	}
	return humanize.UnixNano(w)
}
