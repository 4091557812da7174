package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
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
	ratios   []float64 // one for each pair of runs, in order of size; none if a figure is missing
	goal     string
}

type table struct{ rows []*row }

func (t *table) add(work string, ours figure, baseline string, theirs figure) *row {
	r := &row{work: work, ours: ours, baseline: baseline, theirs: theirs}
	if theirs.value > 0 {
		r.ratios = []float64{ours.value / theirs.value}
	}
	t.rows = append(t.rows, r)
	return r
}

// addPairs adds a row for runs that were made in pairs. It shows the median of each side, and the median and the range of the
// pairs' ratios.
func (t *table) addPairs(work string, ours []figure, baseline string, theirs []figure) *row {
	r := t.add(work, median(ours), baseline, median(theirs))
	r.ratios = nil
	for i := range ours {
		if theirs[i].value > 0 {
			r.ratios = append(r.ratios, ours[i].value/theirs[i].value)
		}
	}
	slices.Sort(r.ratios)
	return r
}

// median returns the middle figure, or the lower of the two in the middle.
func median(figures []figure) figure {
	sorted := slices.SortedFunc(slices.Values(figures), func(a, b figure) int { return cmp.Compare(a.value, b.value) })
	return sorted[(len(sorted)-1)/2]
}

func (t *table) print(w io.Writer) {
	fmt.Fprintln(w, "| Work | Wasmark | Baseline | Its figure | Ratio | Goal |\n| --- | ---: | --- | ---: | ---: | --- |")
	for _, r := range t.rows {
		ratio, theirs := "", ""
		if n := len(r.ratios); n == 1 {
			ratio = fmt.Sprintf("%.2f", r.ratios[0])
		} else if n > 1 {
			ratio = fmt.Sprintf("%.2f (%.2f to %.2f)", r.ratios[(n-1)/2], r.ratios[0], r.ratios[n-1])
		}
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
