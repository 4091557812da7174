package checkpoint

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxSlots keeps a broker busy, and bounds the memory for segments to about 100 MiB.
	maxSlots = 4
	// slotTimeout is how long a pipeline that is stuck, as on a full sink or disk, can keep another one waiting.
	slotTimeout = 10 * time.Second
)

// Slots bounds how many segments the pipelines of a host gather, upload or restore at once. A slot is taken for one segment,
// in the order of asking, so a large checkpoint does not hold up the others. A checkpoint without segments needs none.
type Slots struct{ free *semaphore.Weighted }

// NewSlots returns the slots for one host.
func NewSlots() *Slots { return &Slots{semaphore.NewWeighted(maxSlots)} }

// acquire waits for a slot. It is given back by release, which may be called more than once, or after slotTimeout.
func (s *Slots) acquire(ctx context.Context) (release func(), err error) {
	if s == nil {
		return func() {}, nil
	}
	if err := s.free.Acquire(ctx, 1); err != nil {
		return nil, context.Cause(ctx)
	}
	giveBack := sync.OnceFunc(func() { s.free.Release(1) })
	timer := time.AfterFunc(slotTimeout, giveBack)
	return func() {
		timer.Stop()
		giveBack()
	}, nil
}
