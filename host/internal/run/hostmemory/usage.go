package hostmemory

import (
	"math"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/prometheus/procfs"
)

// DefaultMax is 90% of what the machine has or the container may use, in whole MiB.
func DefaultMax() int64 {
	least := uint64(math.MaxInt64)
	for _, ask := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup} {
		if size, err := ask(); err == nil {
			least = min(least, size)
		}
	}
	return int64(least/10*9) >> 20 << 20
}

// Resident returns the process's resident size. Without /proc it is what Go holds, which leaves out mapped guest memory.
func Resident() int64 { return measure().resident }

// usage is the process's memory at one moment, in bytes.
type usage struct {
	resident int64
	outside  int64 // what Go's limit does not count: the program, guests and their code, and with cgo Pebble's cache
	overhead int64 // what it counts besides the heap's objects and free space, such as stacks

	live        int64  // the heap's objects that the last collection found in use
	collections uint64 // how many there have been
}

func measure() usage {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/cycles/total:gc-cycles"},
	}
	metrics.Read(samples)
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	held := value(0) - value(1)
	u := usage{resident: held, overhead: held - value(2) - value(3), live: value(4), collections: samples[5].Value.Uint64()}
	if self, err := procfs.Self(); err == nil {
		if stat, err := self.Stat(); err == nil {
			u.resident = int64(stat.ResidentMemory())
		}
	}
	u.outside = max(u.resident-held, 0)
	return u
}
