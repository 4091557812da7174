package tune

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf8"
)

// Lines returns the report for a terminal: a table, a chart and advice. Text from the user's data is not escaped.
func (r *Report) Lines() []string {
	lines := []string{r.headline(), ""}
	rows, table := r.rows(), r.table()
	widths := make([]int, len(table[0]))
	for _, cells := range table {
		for i, cell := range cells {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	for n, cells := range table {
		line := ""
		for i, cell := range cells {
			line += fmt.Sprintf("  %*s", widths[i], cell)
		}
		if n == 0 {
			line = strings.ToUpper(line)
		} else if remark := rows[n-1].Remark; remark != "" {
			line += "  ← " + remark
		}
		lines = append(lines, line)
	}
	lines = append(append(lines, ""), r.chart(rows, widths[0])...)
	for _, paragraph := range append([]string{r.legend()}, r.advice()...) {
		lines = append(append(lines, ""), wrap(paragraph)...)
	}
	for _, note := range r.Notes {
		lines = append(append(lines, ""), wrap("Note: "+note+".")...)
	}
	return lines
}

const barWidth = 26

func (r *Report) chart(rows []row, labelWidth int) []string {
	var missed, wait float64
	for _, t := range rows {
		missed, wait = max(missed, float64(t.Missed())), max(wait, t.plottedWait())
	}
	line := func(label, left, right string) string {
		return strings.TrimRight(fmt.Sprintf("  %*s  %-*s %s", labelWidth, label, barWidth+9, left, right), " ")
	}
	lines := []string{line("LAG", strings.ToUpper(r.missedTitle()), "MEAN WAIT")}
	for _, t := range rows {
		lines = append(lines, line(t.Label, bar(float64(t.Missed()), missed)+r.share(t.Missed()),
			bar(t.plottedWait(), wait)+t.wait(t.MeanWait)))
	}
	return lines
}

func (r *Report) missedTitle() string {
	for _, t := range r.Lags {
		if t.PartlyLate > 0 {
			return "Late or partly late"
		}
	}
	return "Late events"
}

// bar draws in eighths of a cell, and gives any value above zero at least one.
func bar(value, most float64) string {
	if value == 0 {
		return ""
	}
	eighths := int(math.Ceil(8 * barWidth * value / most))
	return strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8] + " "
}

func wrap(paragraph string) (lines []string) {
	const width = 100
	line := ""
	for word := range strings.FieldsSeq(paragraph) {
		// Do not break a line between a setting and its value.
		if line != "" && len(line)+1+len(word) > width && !strings.HasSuffix(line, ":") {
			lines, line = append(lines, line), ""
		}
		line = strings.TrimPrefix(line+" "+word, " ")
	}
	return append(lines, line)
}
