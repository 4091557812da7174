package tune

import (
	_ "embed"
	"html/template"
	"io"
	"math"
	"strconv"
	"sync"
)

//go:embed report.html
var pageText string

var page = sync.OnceValue(func() *template.Template { return template.Must(template.New("report").Parse(pageText)) })

// The geometry of a plot, in the units of its viewBox.
const (
	plotLeft, plotWidth = 84, 280
	plotTop, rowHeight  = 22, 24
)

// plot is a bar for each row of the table.
type plot struct {
	Title  string
	Height int
	Bars   []plotBar
	Goal   *plotGoal
}

type plotBar struct {
	row
	Text  string
	Y     int
	Width float64
}

type plotGoal struct {
	Text string
	X    float64
}

// newPlot draws a line at goal, if that is above zero and within the plot.
func newPlot(title string, rows []row, goal float64, goalText string, value func(row) (float64, string)) plot {
	p := plot{Title: title, Height: plotTop + rowHeight*len(rows)}
	most := math.SmallestNonzeroFloat64
	for _, t := range rows {
		v, _ := value(t)
		most = max(most, v)
	}
	scale := func(v float64) float64 { return math.Ceil(10*plotWidth*(v/most)) / 10 }
	for i, t := range rows {
		v, text := value(t)
		p.Bars = append(p.Bars, plotBar{t, text, plotTop + rowHeight*i, scale(v)})
	}
	if goal > 0 && goal <= most {
		p.Goal = &plotGoal{goalText, plotLeft + scale(goal)}
	}
	return p
}

// WriteHTML writes the report as one page that loads nothing.
func (r *Report) WriteHTML(w io.Writer) error {
	rows, table := r.rows(), r.table()
	type line struct {
		row
		Cells []string
	}
	var lines []line
	for i, t := range rows {
		lines = append(lines, line{t, table[i+1]})
	}
	return page().Execute(w, map[string]any{
		"Pipeline": r.Pipeline, "Headline": r.headline(), "Advice": r.advice(), "Notes": r.Notes, "Legend": r.legend(),
		"Heading": table[0], "Lines": lines, "Left": plotLeft,
		"Plots": []plot{
			newPlot(r.missedTitle(), rows, (1-r.Completeness)*float64(r.Events), "the most for "+percentText(r.Completeness),
				func(t row) (float64, string) { return float64(t.Missed()), r.share(t.Missed()) }),
			newPlot("Mean wait for a result", rows, 0, "", func(t row) (float64, string) { return t.plottedWait(), t.wait(t.MeanWait) }),
			newPlot("Events behind the watermark", rows, 0, "",
				func(t row) (float64, string) { return float64(t.Behind), r.share(t.Behind) }),
			newPlot("Most windows open", rows, 0, "",
				func(t row) (float64, string) { return float64(t.MostOpen), strconv.Itoa(t.MostOpen) }),
		},
	})
}
