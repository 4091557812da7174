package admin

import (
	"context"
	"errors"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
)

// storageFullTimeout is how long a request waits for the storage that it has freed to become usable. Clustered NATS servers
// tell each other an account's usage only every second or two.
const storageFullTimeout = 5 * time.Second

// retryWhileFull repeats try for a few seconds while JetStream's storage is full. try should free storage on each call,
// because a pipeline may be waiting to fill it with another checkpoint.
func retryWhileFull(ctx context.Context, try func() error) error {
	deadline, pauses := time.Now().Add(storageFullTimeout), retry.NewBackoff(10*time.Millisecond, time.Second)
	for {
		if err := try(); !errors.Is(err, jetstream.ErrStorageFull) || time.Now().After(deadline) || pauses.Wait(ctx) != nil {
			return err
		}
	}
}

// removeFallbacks frees storage by removing all but the newest checkpoint of a pipeline, or of each of its shards.
func (s *Service) removeFallbacks(ctx context.Context, name string) error {
	d, err := s.host.Definitions.Get(ctx, name)
	if err != nil {
		return err
	}
	for _, key := range d.AllKeys() {
		if err := s.host.States.RemoveFallback(ctx, key); err != nil {
			return err
		}
	}
	return nil
}
