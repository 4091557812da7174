package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"strconv"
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

func (f figure) String() string {
	if f.value == 0 {
		return "not measured"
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
}

type table struct{ rows []row }

func (t *table) add(work string, ours figure, baseline string, theirs figure) {
	t.rows = append(t.rows, row{work, ours, baseline, theirs})
}

func (t *table) print(w io.Writer) {
	fmt.Fprintln(w, "| Work | Wasmark | Baseline | Its figure | Ratio |\n| --- | ---: | --- | ---: | ---: |")
	for _, r := range t.rows {
		ratio := ""
		if r.ours.value > 0 && r.theirs.value > 0 {
			ratio = fmt.Sprintf("%.2f", r.ours.value/r.theirs.value)
		}
		theirs := ""
		if r.baseline != "" {
			theirs = r.theirs.String()
		}
		fmt.Fprintf(w, "| %s | %s | %s | %s | %s |\n", r.work, r.ours, r.baseline, theirs, ratio)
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
