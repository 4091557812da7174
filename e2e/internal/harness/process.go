package harness

import (
	"bufio"
	"fmt"
	"math"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A Process is one run of a server. Its standard output and error form one log,
// whose end is shown if the test fails.
type Process struct {
	t      T
	name   string
	cmd    *exec.Cmd
	exited chan struct{} // closed once the log is complete too

	mu    sync.Mutex
	lines []string
}

// Start runs a program, which is killed when the test ends.
func Start(t T, name string, cmd *exec.Cmd) *Process {
	t.Helper()
	r, w, err := os.Pipe()
	Must(t, "make a pipe", err)
	defer w.Close()
	cmd.Stdout, cmd.Stderr = w, w
	Must(t, "start "+cmd.Path, cmd.Start())

	p := &Process{t: t, name: name, cmd: cmd, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		defer r.Close()
		log := bufio.NewScanner(r)
		log.Buffer(nil, math.MaxInt)
		for log.Scan() {
			p.mu.Lock()
			p.lines = append(p.lines, log.Text())
			p.mu.Unlock()
		}
		_ = cmd.Wait() // Wait reports the exit code
	}()
	t.Cleanup(func() {
		p.Kill()
		all := p.Lines()
		if t.Failed() {
			t.Logf("log of %s:\n%s", p, strings.Join(all[max(0, len(all)-60):], "\n"))
		}
		failOnDataRace(t, p.String(), strings.Join(all, "\n"))
	})
	return p
}

// failOnDataRace fails the test if the output of a program has a report from the race detector.
// The exit status is not enough, because the tests kill many processes.
func failOnDataRace(t T, program, output string) {
	t.Helper()
	if _, rest, found := strings.Cut(output, "WARNING: DATA RACE\n"); found {
		report, _, _ := strings.Cut(rest, "==================")
		t.Fatalf("%s has a data race:\n%s", program, report)
	}
}

func (p *Process) String() string {
	return fmt.Sprintf("%s[%d]", p.name, p.cmd.Process.Pid)
}

// Lines is the log so far.
func (p *Process) Lines() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lines[:len(p.lines):len(p.lines)]
}

// AwaitLine returns the first line of the log that matches, and fails at once if
// the process ends without one.
func (p *Process) AwaitLine(what string, matches func(line string) bool) (line string) {
	p.t.Helper()
	seen := 0
	Eventually(p.t, func() error {
		p.t.Helper()
		running := p.Running()
		for _, line = range p.Lines()[seen:] {
			seen++
			if matches(line) {
				return nil
			}
		}
		if !running {
			p.t.Fatalf("%s ended (%s) before it logged %s", p, p.cmd.ProcessState, what)
		}
		return fmt.Errorf("%s has not logged %s", p, what)
	})
	return line
}

// Running is true until the process ends, also while it is paused.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Wait returns the exit code, which is -1 after a kill.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Timeout):
		p.t.Fatalf("%s is still running after %s", p, Timeout)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Signal sends sig to the running process.
func (p *Process) Signal(sig os.Signal) {
	p.t.Helper()
	Must(p.t, fmt.Sprintf("send %v to %s", sig, p), p.cmd.Process.Signal(sig))
}

// Stop sends SIGTERM, and fails unless the process then exits with 0.
func (p *Process) Stop() {
	p.t.Helper()
	p.stopBy(syscall.SIGTERM)
}

func (p *Process) stopBy(sig os.Signal) {
	p.t.Helper()
	p.Signal(sig)
	if p.Wait() != 0 {
		p.t.Fatalf("%s did not stop cleanly: %s", p, p.cmd.ProcessState)
	}
}

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.exited
}

// Pause freezes the process until Resume.
func (p *Process) Pause() { p.Signal(sigStop) }

// Resume undoes Pause.
func (p *Process) Resume() { p.Signal(sigCont) }
