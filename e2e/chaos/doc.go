// Package chaos holds the exactly-once promise to real processes under faults.
// Each test feeds pipelines while it breaks something, then runs them again
// undisturbed on the same source, and compares the two sinks.
//
// The tests take -long for many more faults, and -seed for other input and
// other moments. A seed does not fix how the system schedules the processes.
package chaos
