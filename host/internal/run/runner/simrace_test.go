//go:build race

package runner

import "runtime"

// simThinning leaves one schedule in this many, as the race detector makes each far slower.
const simThinning = 10

// Go 1.26 gives all timers of a synctest bubble one context of the race detector, which crashes if two
// threads run them at once. It finds races on one thread too, as it goes by synchronisation.
func init() { runtime.GOMAXPROCS(1) }
