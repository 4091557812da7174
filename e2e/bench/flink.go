package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const (
	flinkUnavailable = 69 // the exit code of flink/run on a machine that cannot run it
	flinkLeastRuns   = 5  // the first two warm the JVM up
)

var flinkSeconds = regexp.MustCompile(` seconds=([0-9.]+)`)

// flink gives the rate of the best run in one JVM, from the first line read to
// the last result, and that JVM's peak memory. Both are zero without Flink.
// It runs once for each input.
func (b *bench) flink(in *input) (speed, peak figure) {
	if b.withFlink && in.flinkSpeed.value == 0 {
		in.flinkSpeed, in.flinkPeak = b.runFlink(in)
	}
	return in.flinkSpeed, in.flinkPeak
}

func (b *bench) runFlink(in *input) (speed, peak figure) {
	results := filepath.Join(b.TempDir(), "results.tsv")
	args := []string{b.path("flink", "run"), "Peer", "--input", in.path, "--output", results, "--periodic"}
	for name, value := range map[string]int64{
		"--runs": int64(max(b.runs, flinkLeastRuns)), "--lag": lag, "--size": in.size, "--slide": in.slide, "--gap": in.gap,
	} {
		if value > 0 {
			args = append(args, name, fmt.Sprint(value))
		}
	}
	b.Logf("%s: Flink", in.name)
	u, stdout := usage{Code: flinkUnavailable, Stderr: "Flink needs bash"}, ""
	if cmd := exec.CommandContext(b.Context(), "bash", args...); cmd.Err == nil {
		u, stdout = b.measure(cmd)
	}
	if u.Code == flinkUnavailable {
		b.Logf("%s; going on without it", strings.TrimSpace(u.Stderr))
		b.withFlink = false
		return figure{}, figure{}
	}
	if u.Code != 0 {
		b.Fatalf("Flink exited with %d:\n%s", u.Code, u.Stderr)
	}

	var got digest
	for row := range fileLines(b, results) {
		got.addRow(row)
	}
	in.check(b, "Flink", got)
	for line := range fileLines(b, stdout) {
		if m := flinkSeconds.FindStringSubmatch(line); m != nil {
			took, err := time.ParseDuration(m[1] + "s")
			harness.Must(b, "read Flink's time", err)
			speed = faster(speed, b.rate(in.name+": Flink", took))
		}
	}
	return speed, memory(u.PeakRSS)
}
