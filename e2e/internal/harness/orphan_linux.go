package harness

import (
	"os/exec"
	"syscall"
)

// dieWithParent covers a test binary that panics or times out, and so runs no cleanup.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
