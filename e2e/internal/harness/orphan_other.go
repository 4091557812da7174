//go:build !linux

package harness

import "os/exec"

// dieWithParent does nothing, since only Linux can tie a process to its parent.
func dieWithParent(*exec.Cmd) {}
