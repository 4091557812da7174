//go:build unix

package harness

import "syscall"

// ExeSuffix ends the name of a program.
const ExeSuffix = ""

const sigStop, sigCont = syscall.SIGSTOP, syscall.SIGCONT
