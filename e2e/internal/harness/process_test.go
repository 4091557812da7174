package harness

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// recordingT keeps the failure and the cleanup for the test to examine.
type recordingT struct {
	*testing.T
	failure string
	cleanup func()
}

func (r *recordingT) Fatalf(format string, args ...any) { r.failure = fmt.Sprintf(format, args...) }
func (r *recordingT) Cleanup(f func())                  { r.cleanup = f }

func TestARaceReportFailsTheTest(t *testing.T) {
	const variable = "PRINT_RACE_REPORT"
	if os.Getenv(variable) != "" { // This is the child process.
		fmt.Fprint(os.Stderr, "==================\nWARNING: DATA RACE\nWrite at 0x01\n==================\n")
		return
	}
	for name, run := range map[string]func(*recordingT, *exec.Cmd){
		"a server":  func(r *recordingT, cmd *exec.Cmd) { Start(r, "child", cmd).Wait(); r.cleanup() },
		"a command": func(r *recordingT, cmd *exec.Cmd) { Finish(r, cmd) },
	} {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), variable+"=1")
		r := &recordingT{T: t}
		run(r, cmd)
		if !strings.HasSuffix(r.failure, "has a data race:\nWrite at 0x01\n") {
			t.Errorf("the report of %s gave the failure %q", name, r.failure)
		}
	}
}
