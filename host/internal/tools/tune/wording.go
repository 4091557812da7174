package tune

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

func percentText(share float64) string { return strconv.FormatFloat(100*share, 'g', 10, 64) + "%" }

// share formats a count as a percentage of all events. It never shows a count above zero as 0%.
func (r *Report) share(n uint64) string {
	percent := 100 * float64(n) / float64(r.Events)
	switch {
	case n == 0:
		return "0%"
	case percent < 0.01:
		return "<0.01%"
	}
	return fmt.Sprintf("%.2f%%", percent)
}

func (r *Report) headline() string {
	text := fmt.Sprintf("%s on %s: %s, ", r.Pipeline, r.Input, humanize.CountWith(r.Events, "event", "events"))
	if r.OutOfOrder == 0 {
		return text + "all in order"
	}
	return text + fmt.Sprintf("%s out of order, by up to %s", r.share(r.OutOfOrder), humanize.MeasuredDuration(r.LongestDelay))
}

// row is a line of the table.
type row struct {
	*Trial
	Label, Remark string
	Best          bool
}

func (r *Report) rows() (rows []row) {
	for _, t := range r.Lags {
		var remarks []string
		best := r.Recommended != nil && t.Lag == r.Recommended.Lag
		if best {
			remarks = append(remarks, "recommended")
		}
		if t.Lag == r.Current.Lag && r.pipeline.Watermark.Strategy != spec.Adaptive {
			remarks = append(remarks, "current")
		}
		rows = append(rows, row{t, humanize.DecimalDuration(t.Lag), strings.Join(remarks, ", "), best})
	}
	if r.Adaptive != nil {
		rows = append(rows, row{Trial: r.Adaptive.Trial, Label: "adaptive"})
		if w := &r.pipeline.Watermark; w.Strategy == spec.Adaptive && w.Completeness == r.Completeness {
			rows[len(rows)-1].Remark = "current"
		}
	}
	return rows
}

// table returns the heading and then each row's cells, without columns that the pipeline has no use for.
func (r *Report) table() [][]string {
	p := r.pipeline
	number := func(n uint64) string { return strconv.FormatUint(n, 10) }
	columns := []struct {
		name  string
		shown bool
		cell  func(row) string
	}{
		{"lag", true, func(t row) string { return t.Label }},
		{"late", true, func(t row) string { return number(t.LateEvents) }},
		{"share", true, func(t row) string { return r.share(t.LateEvents) }},
		{"partly late", p.Window.Overlaps(), func(t row) string { return r.share(t.PartlyLate) }},
		{"corrections", p.Late.Allowed > 0 && !p.Emit.Final, func(t row) string { return number(t.Corrections) }},
		{"behind", !p.Watermark.PerKey, func(t row) string { return r.share(t.Behind) }},
		{"mean lag", !p.Watermark.PerKey, func(t row) string { return humanize.MeasuredDuration(t.MeanLag) }},
		{"mean wait", true, func(t row) string { return t.wait(t.MeanWait) }},
		{"longest", true, func(t row) string { return t.wait(t.LongestWait) }},
		{"open", true, func(t row) string { return strconv.Itoa(t.MostOpen) }},
	}
	rows := r.rows()
	cells := make([][]string, len(rows)+1)
	for _, c := range columns {
		if !c.shown {
			continue
		}
		cells[0] = append(cells[0], c.name)
		for i, t := range rows {
			cells[i+1] = append(cells[i+1], c.cell(t))
		}
	}
	return cells
}

func (t *Trial) wait(d time.Duration) string {
	if !t.fired {
		return "-"
	}
	return humanize.MeasuredDuration(d)
}

// plottedWait is what a bar shows of the mean wait, which is unknown if no window fired.
func (t *Trial) plottedWait() float64 {
	if !t.fired {
		return 0
	}
	return float64(t.MeanWait)
}

func (r *Report) legend() string {
	clock := "in event time"
	if r.WaitClock == "arrival" {
		clock = "on the arrival clock"
	}
	return "Late events join no window. Events behind the watermark still join one that is open. " +
		"A wait runs from a window's end to its result, " +
		clock + ". Open is the most windows held at once."
}

func (r *Report) outcome(t *Trial) string {
	text := "no event is late"
	if n := t.Missed(); t.PartlyLate > 0 {
		text = fmt.Sprintf("%s a window (%s)", humanize.CountWith(n, "event misses", "events miss"), r.share(n))
	} else if n > 0 {
		text = fmt.Sprintf("%s late (%s)", humanize.CountWith(n, "event is", "events are"), r.share(n))
	}
	if !t.fired {
		return text + ", and no window fires before the sample ends"
	}
	return text + ", and results wait " + humanize.MeasuredDuration(t.MeanWait) + " on average"
}

// advice returns the findings, a paragraph each.
func (r *Report) advice() []string {
	goal := "To keep " + percentText(r.Completeness) + " of events"
	advice := []string{goal + ", no lag that covers their disorder is enough: " +
		"max_wait or advance_on_silence moves the watermark past them, so raise that."}
	if t := r.Recommended; t != nil {
		advice[0] = fmt.Sprintf("%s, set watermark.lag: %s. Then %s.", goal, humanize.DecimalDuration(t.Lag), r.outcome(t))
	}
	if r.Recommended == nil || r.Current.Lag != r.Recommended.Lag || r.pipeline.Watermark.Strategy == spec.Adaptive {
		advice[0] += fmt.Sprintf(" As the pipeline is now, %s.", r.outcome(r.Current))
	}
	if a := r.Adaptive; a != nil {
		text := fmt.Sprintf("An adaptive lag (strategy: adaptive, completeness: %s, max_lag: %s) aims higher, "+
			"to keep that share from falling behind the watermark at all. "+
			"It leaves %s behind, with a mean lag of %s", percentText(r.Completeness), humanize.DecimalDuration(a.MaxLag),
			r.share(a.Behind), humanize.MeasuredDuration(a.MeanLag))
		if a.Fixed != nil {
			text += "; the best fixed lag for that aim is " + humanize.DecimalDuration(a.Fixed.Lag)
		}
		advice = append(advice, text+".")
	}
	for _, a := range r.Partitionings {
		advice = append(advice, r.gain(a))
	}
	if len(r.Partitionings) == 0 && !r.pipeline.Watermark.PerKey {
		advice = append(advice, "If records come from senders that each keep their own order, "+
			"see what a watermark for each would gain with --partition-by.")
	}
	return advice
}

func (r *Report) gain(a Alternative) string {
	with := fmt.Sprintf("With partition_by: %s (%s)", a.PartitionBy, humanize.CountWith(uint64(a.Partitions), "partition", "partitions"))
	if field := a.partitioning.field; field != "" {
		with = fmt.Sprintf("With a watermark for each %s (%d of them; partition_by: plugin, and partition: %[1]s in plugin.config)",
			field, a.Partitions)
	} else if a.partitioning.by.Kind == spec.ByNone {
		with = "With one watermark for all partitions"
	}
	t, own := a.Recommended, r.Recommended
	if t == nil {
		return fmt.Sprintf("Partitioned by %s, no lag is enough.", a.PartitionBy)
	}
	text := fmt.Sprintf("%s, a lag of %s is enough: %s.", with, humanize.DecimalDuration(t.Lag), r.outcome(t))
	if own == nil || !own.fired || !t.fired {
		return text
	}
	switch saved := own.MeanWait - t.MeanWait; {
	case saved > 0:
		return text + fmt.Sprintf(" That gains %s a result.", humanize.MeasuredDuration(saved))
	case t.Missed() < own.Missed():
		return text + fmt.Sprintf(" That keeps %s, and costs %s a result.",
			humanize.CountWith(own.Missed()-t.Missed(), "more event", "more events"), humanize.MeasuredDuration(-saved))
	}
	return text + " That gains nothing."
}
