package cli

import (
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// ballast makes garbage collections less frequent. A host allocates several hundred
// bytes for each message and may keep almost nothing, so Go would collect dozens of
// times a second. The ballast counts as live heap but is never touched, so it takes no
// physical memory. Unlike a higher GOGC, it does not multiply a large state.
// docs/performance.md has the gain.
var ballast []byte

const (
	ballastBytes = 96 << 20
	// The ballast counts against the memory limit, so a host with less than this goes without.
	minLimitForBallast = 1 << 30
)

// tuneCollector sets Go's soft memory limit and the ballast. It leaves alone what the user has set through GOMEMLIMIT or GOGC.
//
// The limit is 90% of the container's or the machine's memory, which is also the default of --max-memory.
// A lower --max-memory does not lower it. That setting only stops a host from taking more pipelines,
// and the host may stay above it. Go would then spend up to half of its time collecting.
func tuneCollector() {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	available, err := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)()
	if err == nil {
		debug.SetMemoryLimit(int64(available / 10 * 9))
	}
	if ballast == nil && os.Getenv("GOGC") == "" && debug.SetMemoryLimit(-1) >= minLimitForBallast {
		ballast = make([]byte, ballastBytes)
	}
}
