package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"time"
)

// A figure is a measured value. The zero figure stands for one that was not measured.
type figure struct {
	value float64
	unit  string
}

func faster(a, b figure) figure {
	if b.value > a.value {
		return b
	}
	return a
}

func memory(bytes int64) figure { return figure{float64(bytes) / (1 << 20), "MiB"} }

func millis(d time.Duration) figure { return figure{1e3 * d.Seconds(), "ms"} }

func (f figure) String() string {
	if f.value == 0 {
		return "not measured"
	}
	if f.value < 10 && f.value != math.Trunc(f.value) {
		return fmt.Sprintf("%.1f %s", f.value, f.unit)
	}
	return thousands(f.value) + " " + f.unit
}

func thousands(v float64) string {
	s := strconv.FormatFloat(v, 'f', 0, 64)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

type row struct {
	work     string
	ours     figure
	baseline string
	theirs   figure
	goal     string
}

// aim notes a goal, and whether it is met. A row that lacks its baseline cannot tell.
func (r *row) aim(goal string, met bool) {
	switch r.goal = goal; {
	case r.ours.value == 0, r.baseline != "" && r.theirs.value == 0:
	case met:
		r.goal += ": met"
	default:
		r.goal += ": **missed**"
	}
}

func (r *row) atLeast(ratio float64) {
	r.aim(fmt.Sprint("at least ", ratio), r.ours.value >= ratio*r.theirs.value)
}

func (r *row) atMost(ratio float64) {
	r.aim(fmt.Sprint("at most ", ratio), r.ours.value <= ratio*r.theirs.value)
}

func (r *row) under(value float64) {
	r.aim(fmt.Sprint("under ", figure{value, r.ours.unit}), r.ours.value < value)
}

type table struct{ rows []*row }

func (t *table) add(work string, ours figure, baseline string, theirs figure) *row {
	r := &row{work: work, ours: ours, baseline: baseline, theirs: theirs}
	t.rows = append(t.rows, r)
	return r
}

func (t *table) print(w io.Writer) {
	fmt.Fprintln(w, "| Work | Wasmark | Baseline | Its figure | Ratio | Goal |\n| --- | ---: | --- | ---: | ---: | --- |")
	for _, r := range t.rows {
		ratio := ""
		if r.ours.value > 0 && r.theirs.value > 0 {
			ratio = fmt.Sprintf("%.2f", r.ours.value/r.theirs.value)
		}
		theirs := ""
		if r.baseline != "" {
			theirs = r.theirs.String()
		}
		fmt.Fprintf(w, "| %s | %s | %s | %s | %s | %s |\n", r.work, r.ours, r.baseline, theirs, ratio, r.goal)
	}
}

func hardware() string {
	text := fmt.Sprintf("%d cores", runtime.GOMAXPROCS(0))
	if model := procField("/proc/cpuinfo", "model name"); model != "" {
		text += " of " + model
	}
	var kib float64
	if _, err := fmt.Sscan(procField("/proc/meminfo", "MemTotal"), &kib); err == nil {
		text += fmt.Sprintf(" with %.0f GiB", kib/(1<<20))
	}
	return fmt.Sprintf("%s (%s/%s, %s)", text, runtime.GOOS, runtime.GOARCH, runtime.Version())
}

// procField is "" on a system without that file.
func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	if m := regexp.MustCompile(`(?m)^` + name + `\s*:\s*(.*)$`).FindSubmatch(text); m != nil {
		return string(m[1])
	}
	return ""
}
