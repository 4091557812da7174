package cli

import (
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// limitMemory sets Go's soft memory limit, unless the user has set GOMEMLIMIT.
//
// The limit is 90% of the container's or the machine's memory, which is also the default of --max-memory.
// A lower --max-memory does not lower it. That setting only stops a host from taking more pipelines,
// and the host may stay above it. Go would then spend up to half of its time collecting.
func limitMemory() {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	available, err := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)()
	if err == nil {
		debug.SetMemoryLimit(int64(available / 10 * 9))
	}
}
