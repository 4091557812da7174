// Package checkpoint stores and loads a pipeline's checkpoints, and changes the state record that points to them.
package checkpoint

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Store is where all pipelines' states and checkpoints are.
type Store struct {
	Table   store.Table
	Objects store.Objects
}

// Read returns a pipeline's state and its revision, which is 0 if it has never run.
func (s Store) Read(ctx context.Context, pipeline string) (stored.State, uint64, error) {
	var state stored.State
	revision, err := s.Table.Get(ctx, stored.StatePrefix+pipeline, stored.StateVersion, &state)
	return state, revision, err
}

// StateHandle is one run's hold on a pipeline's State. Every change is a
// compare-and-set, so all of them fail once another run has acquired it.
type StateHandle struct {
	store    Store
	pipeline string
	waits    *retry.Retrier

	turn     chan struct{} // held over a change, retries and all
	revision uint64
	writes   uint64
	sending  uint64 // outputs up to this many may have been sent

	// storageLimit is how much storage was in use when an upload was refused for want of it, at storageLimitAt.
	// One upload is under way at a time.
	storageLimit   int64
	storageLimitAt time.Time

	mu    sync.Mutex
	state stored.State
}

// Acquire starts a new run of a pipeline on host. It fails with
// stream.ErrFenced if a host other than that one or from holds it.
func (s Store) Acquire(ctx context.Context, pipeline, host, from string, waits *retry.Retrier) (*StateHandle, error) {
	k := &StateHandle{store: s, pipeline: pipeline, waits: waits, turn: make(chan struct{}, 1)}
	nonce := rand.Text()
	err := waits.Do(ctx, "acquire", func() (err error) {
		if k.state, k.revision, err = s.Read(ctx, pipeline); err != nil || k.state.Nonce == nonce {
			return err
		}
		if !slices.Contains([]string{"", host, from}, k.state.Host) {
			return fatal.ErrFenced
		}
		if k.revision == 0 {
			k.state.Identity = rand.Text()
		}
		k.state.Version, k.state.Write = stored.StateVersion, 0
		k.state.Epoch, k.state.Nonce, k.state.Host = k.state.Epoch+1, nonce, host
		k.revision, err = s.Table.Swap(ctx, stored.StatePrefix+pipeline, k.revision, &k.state)
		return err
	})
	if k.state.Dirty {
		k.sending = ^uint64(0)
	}
	return k, err
}

// State returns the record as last written. Its slices must not be changed.
func (k *StateHandle) State() stored.State {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.state
}

// Confirm fails with stream.ErrFenced if another run has acquired the pipeline.
// It writes, because a read could be stale.
func (k *StateHandle) Confirm(ctx context.Context) error {
	return k.change(ctx, func(*stored.State) {})
}

// MarkDirty must precede a commit that takes the outputs up to a number.
func (k *StateHandle) MarkDirty(ctx context.Context, outputs uint64) error {
	defer k.takeTurn()()
	if k.sending = outputs; k.State().Dirty {
		return nil
	}
	return k.write(ctx, func(s *stored.State) { s.Dirty = true })
}

// Claimed says how many outputs had been sent when this run took the marker.
func (k *StateHandle) Claimed(ctx context.Context, outputs uint64) error {
	defer k.takeTurn()()
	k.sending = outputs
	if !k.State().NewMarker {
		return nil
	}
	return k.write(ctx, func(s *stored.State) { s.NewMarker = false })
}

// MarkClean records that progress is all that has been sent, and that no more will
// be. The next run can then do without the marker.
func (k *StateHandle) MarkClean(ctx context.Context, progress stored.CommitProgress) error {
	return k.change(ctx, func(s *stored.State) {
		s.Dirty = false
		if s.Progress.Before(&progress) {
			s.Progress = progress
		}
	})
}

// SetStop records a halt that needs an answer, or with nil that it has had one.
func (k *StateHandle) SetStop(ctx context.Context, stop *stored.Stop) error {
	return k.change(ctx, func(s *stored.State) { s.Stop = stop })
}

// Release leaves the pipeline to whichever host wants it.
func (k *StateHandle) Release(ctx context.Context) error {
	return k.change(ctx, func(s *stored.State) { s.Host = "" })
}

func (k *StateHandle) takeTurn() (done func()) {
	k.turn <- struct{}{}
	return func() { <-k.turn }
}

func (k *StateHandle) change(ctx context.Context, edit func(*stored.State)) error {
	defer k.takeTurn()()
	return k.write(ctx, edit)
}

func (k *StateHandle) write(ctx context.Context, edit func(*stored.State)) error {
	next := k.State()
	edit(&next)
	k.writes++
	next.Write = k.writes
	err := k.waits.Do(ctx, "update "+k.store.Table.Stream, func() error {
		revision, err := k.store.Table.Swap(ctx, stored.StatePrefix+k.pipeline, k.revision, &next)
		if err == nil {
			k.revision = revision
			return nil
		}
		found, revision, readErr := k.store.Read(ctx, k.pipeline)
		switch {
		case readErr != nil:
			if halt := fatal.As(readErr); halt != nil {
				return halt
			}
			return err
		case found.Nonce != next.Nonce:
			return fatal.ErrFenced // if the read was stale, this costs a recovery
		}
		if k.revision = revision; found.Write == next.Write {
			return nil
		}
		return err
	})
	if err == nil {
		k.mu.Lock()
		k.state = next
		k.mu.Unlock()
	}
	return err
}
