package intake

import "sync"

// Hubs lets the pipelines of one host share consumers. The zero value is ready for use.
type Hubs struct {
	mu sync.Mutex
}
