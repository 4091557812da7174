// Package tables gives the pipelines of a host their tables. Those that use the same file or bucket share its memory.
//
// A file is an object in the object stream. A bucket forgets old values, which a recovery needs, so the broker mirrors it into a
// stream that keeps them: the bucket's history. The hosts read that, and remove from it what no checkpoint needs any more.
package tables

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
)

// Store has the tables that a host's pipelines have open.
type Store struct {
	Objects  store.Objects
	Prefix   string
	Replicas int // of histories

	files   shared[*fileSlot] // by digest
	buckets shared[*bucket]
	opened  sync.Map // the names of the buckets that have been open, until their histories are deleted
}

// shared keeps values for as long as they have users.
type shared[T any] struct {
	mu     sync.Mutex
	values map[string]T
	users  map[string]int
}

func (s *shared[T]) use(name string, create func() T) (value T, release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users == nil {
		s.values, s.users = map[string]T{}, map[string]int{}
	}
	if s.users[name] == 0 {
		s.values[name] = create()
	}
	s.users[name]++
	return s.values[name], func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.users[name]--
		if s.users[name] == 0 {
			delete(s.values, name)
			delete(s.users, name)
		}
	}
}

func (s *shared[T]) all() map[string]T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.values)
}

// HistoryStream returns the stream in which the hosts with a prefix keep a bucket's history.
func HistoryStream(prefix, bucket string) string { return prefix + "_TABLE_" + bucket }

// HistoryInterval returns how often hosts remove old rows from histories.
func HistoryInterval(checkpointInterval time.Duration) time.Duration {
	return max(6*checkpointInterval, time.Second)
}

// KnownBuckets returns the buckets whose histories this host has opened and not deleted.
func (s *Store) KnownBuckets() (names []string) {
	for name := range s.opened.Range {
		names = append(names, name.(string))
	}
	return names
}

// Forget removes what no record needs that arrives at a time or later, from a bucket's history and from memory. It does nothing
// unless the bucket is open.
func (s *Store) Forget(ctx context.Context, name string, at int64) error {
	if b := s.buckets.all()[name]; b != nil {
		return b.forget(ctx, at)
	}
	return nil
}

// DeleteHistory deletes the history of a bucket that no pipeline uses.
func (s *Store) DeleteHistory(ctx context.Context, name string) error {
	info, err := s.Objects.Broker.Info(ctx, HistoryStream(s.Prefix, name))
	if err == nil && info.Ours {
		err = s.Objects.Broker.Delete(ctx, info.Name)
	}
	if err != nil && !errors.Is(err, jetstream.ErrNoStream) {
		return fmt.Errorf("delete the history of bucket %s: %w", name, err)
	}
	s.opened.Delete(name)
	return nil
}
