//go:build race

package jetstreamtest

import "runtime"

// Thinning divides the number of schedules that a simulation runs, because the race detector makes each far slower.
const Thinning = 10

// Go 1.26 gives all timers of a synctest bubble one context of the race detector, which crashes if two threads
// run them at once. The detector goes by synchronisation, so it finds races on one thread too.
func init() { runtime.GOMAXPROCS(1) }
