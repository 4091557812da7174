package harness

import (
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what a running process has taken so far.
type Usage struct {
	CPU            time.Duration // user and system, in steps of 10 ms
	Resident, Peak int64         // bytes
}

// Usage needs Linux's /proc.
func (p *Process) Usage() Usage {
	p.t.Helper()
	step := "read the usage of " + p.String()
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	Must(p.t, step, err)
	stat, err := proc.Stat()
	Must(p.t, step, err)
	status, err := proc.NewStatus()
	Must(p.t, step, err)
	return Usage{time.Duration(stat.CPUTime() * float64(time.Second)), int64(status.VmRSS), int64(status.VmHWM)}
}
