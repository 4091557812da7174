//go:build !race

package jetstreamtest

// Thinning divides the number of schedules that a simulation runs. It is above 1 only under the race detector.
const Thinning = 1
