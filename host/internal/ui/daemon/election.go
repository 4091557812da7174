package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
)

// electionTimeout is how long a host that is starting waits for its streams to get a leader.
const electionTimeout = time.Minute

// untilElected repeats a step for as long as it fails because a stream has no leader.
func untilElected(ctx context.Context, step func() error) error {
	giveUp, pauses := time.Now().Add(electionTimeout), retry.NewBackoff(100*time.Millisecond, time.Second)
	for {
		err := step()
		if !errors.Is(err, jetstream.ErrNoLeader) || time.Now().After(giveUp) {
			return err
		}
		if err := pauses.Wait(ctx); err != nil {
			return err
		}
	}
}
