package harness

import "syscall"

// ExeSuffix ends the name of a program.
const ExeSuffix = ".exe"

// Windows has no such signals, so sending one fails the test.
const sigStop, sigCont = syscall.Signal(-1), syscall.Signal(-2)
