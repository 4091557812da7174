//go:build race

package runner

// simThinning leaves one schedule in this many, as the race detector makes each far slower.
const simThinning = 10
