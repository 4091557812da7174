package cli

import (
	"os"
	"runtime"
	"sync"
	"time"
)

// While all of Go's threads are busy, it looks at the network only every 10 ms, and a
// result crosses the network four times. With threads to spare, one always listens.
// They cost a lone backlog a fifth of its speed, so they are there only when needed.
const spareThreads, spareFor = 2, 10 * time.Second

var spare struct {
	sync.Mutex
	ends *time.Timer
}

// lendThreads adds the spare threads for a while, unless the user has set GOMAXPROCS.
func lendThreads() {
	spare.Lock()
	defer spare.Unlock()
	switch {
	case os.Getenv("GOMAXPROCS") != "":
	case spare.ends == nil:
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + spareThreads)
		spare.ends = time.AfterFunc(spareFor, func() {
			spare.Lock()
			defer spare.Unlock()
			runtime.SetDefaultGOMAXPROCS()
			spare.ends = nil
		})
	case spare.ends.Stop():
		spare.ends.Reset(spareFor)
	}
}
