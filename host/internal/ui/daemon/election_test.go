package daemon

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

func TestAStartingHostWaitsForAnElectionButNotForEver(t *testing.T) {
	for election, want := range map[time.Duration]error{10 * time.Second: nil, time.Hour: jetstream.ErrNoLeader} {
		synctest.Test(t, func(t *testing.T) {
			elected := time.Now().Add(election)
			err := untilElected(t.Context(), func() error {
				if time.Now().Before(elected) {
					return jetstream.ErrNoLeader
				}
				return nil
			})
			if !errors.Is(err, want) {
				t.Errorf("with an election of %s, the start ends with %v", election, err)
			}
		})
	}
}
