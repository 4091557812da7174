package store

import (
	"context"
	"errors"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// lockRecord is the document under a lock's key.
type lockRecord struct {
	Version int  `json:"version"`
	Held    bool `json:"held"`
}

const (
	lockVersion = 1
	// lockTimeout is how long a lock is waited for, before its holder is taken for dead.
	lockTimeout = 5 * time.Second
)

// Lock waits until no other host holds a key, and takes it. A holder that stalls loses it, so no result may depend on it. While
// the storage is full, it cannot be taken, and Lock returns at once.
func (t Table) Lock(ctx context.Context, key string) (unlock func(), err error) {
	var holder uint64
	var since time.Time
	for pauses := ConflictBackoff(); ; {
		var found lockRecord
		seq, err := t.Get(ctx, key, lockVersion, &found)
		if err != nil {
			return nil, err
		}
		if seq != holder {
			holder, since = seq, time.Now()
		}
		if !found.Held || time.Since(since) > lockTimeout {
			switch seq, err := t.Swap(ctx, key, seq, lockRecord{Version: lockVersion, Held: true}); {
			case err == nil:
				// If this write fails, the lock times out.
				return func() { _, _ = t.Swap(context.WithoutCancel(ctx), key, seq, lockRecord{Version: lockVersion}) }, nil
			case errors.Is(err, jetstream.ErrStorageFull):
				return func() {}, nil
			case !errors.Is(err, jetstream.ErrConflict):
				return nil, err
			}
		}
		if err := pauses.Wait(ctx); err != nil {
			return nil, err
		}
	}
}
