package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// A usage is what a finished process took.
type usage struct {
	Wall    time.Duration
	CPU     time.Duration
	PeakRSS int64 // bytes; 0 where the system does not say
	Code    int
	Stderr  string
}

// usageVariable turns this program into a small parent for the one to measure.
// Linux starts a child's peak memory at its parent's, and ours is large.
const usageVariable = "BENCH_USAGE_FILE"

// measure runs cmd to its end, with its standard output going to a file, whose
// path it returns.
func (b *bench) measure(cmd *exec.Cmd) (u usage, stdout string) {
	self, err := os.Executable()
	harness.Must(b, "find this program", err)
	dir := b.TempDir()
	report, stdout := filepath.Join(dir, "usage"), filepath.Join(dir, "stdout")
	out, err := os.Create(stdout)
	harness.Must(b, "create an output file", err)
	defer out.Close()

	cmd.Path, cmd.Args = self, append([]string{self}, cmd.Args...)
	cmd.Env = append(cmd.Environ(), usageVariable+"="+report)
	cmd.Stdout, cmd.Stderr = out, os.Stderr
	harness.Must(b, "run "+cmd.Args[1], cmd.Run())
	data, err := os.ReadFile(report)
	harness.Must(b, "read the usage", err)
	harness.Must(b, "parse the usage", json.Unmarshal(data, &u))
	return u, stdout
}

func runAndReport(report string, args []string) int {
	var stderr strings.Builder
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, &stderr
	began := time.Now()
	err := cmd.Run()
	if state := cmd.ProcessState; state != nil {
		data, _ := json.Marshal(usage{time.Since(began), state.UserTime() + state.SystemTime(), peakRSS(state), state.ExitCode(), stderr.String()})
		err = os.WriteFile(report, data, 0o600)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// cores returns a host's use of the processor during do.
func (b *bench) cores(host *harness.Host, do func()) figure {
	began, before := time.Now(), host.Usage().CPU
	do()
	f := figure{100 * (host.Usage().CPU - before).Seconds() / time.Since(began).Seconds(), "% of a core"}
	b.Logf("the host took %s, and holds %s", f, memory(host.Usage().Resident))
	return f
}
