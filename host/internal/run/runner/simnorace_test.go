//go:build !race

package runner

const simThinning = 1
