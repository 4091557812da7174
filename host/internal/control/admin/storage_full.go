package admin

import (
	"context"
	"errors"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
)

// storageFullTimeout is how long a request tries to use the room that it has made. In a cluster,
// the servers tell each other an account's usage only every second or two.
const storageFullTimeout = 5 * time.Second

// retryWhileFull repeats try for a few seconds while it finds JetStream's storage full.
// try makes room each time, since a pipeline may be waiting to store another checkpoint.
func retryWhileFull(ctx context.Context, try func() error) error {
	deadline, pauses := time.Now().Add(storageFullTimeout), retry.NewBackoff(10*time.Millisecond, time.Second)
	for {
		if err := try(); !errors.Is(err, jetstream.ErrStorageFull) || time.Now().After(deadline) || pauses.Wait(ctx) != nil {
			return err
		}
	}
}

// removeFallbacks makes room by leaving a pipeline, or each of its shards, only its newest checkpoint.
func (s *Service) removeFallbacks(ctx context.Context, name string) error {
	d, err := s.host.Definitions.Get(ctx, name)
	if err != nil {
		return err
	}
	for _, key := range d.Keys() {
		if err := s.host.States.RemoveFallback(ctx, key); err != nil {
			return err
		}
	}
	return nil
}
