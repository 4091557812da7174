package cli

import "os"

// A host makes several hundred bytes of garbage for each message and may hold
// next to nothing, so Go would collect dozens of times a second. This counts as
// held and is never touched: it spaces the collections out by its size, and
// unlike a higher GOGC it does not multiply a large state.
var ballast []byte

const ballastBytes = 96 << 20

// spaceOutCollections does nothing if the user has tuned the collector.
func spaceOutCollections() {
	if ballast == nil && os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		ballast = make([]byte, ballastBytes)
	}
}
