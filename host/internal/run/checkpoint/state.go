// Package checkpoint stores and loads a pipeline's checkpoints, and changes the state record that points to them.
//
// A checkpoint is a manifest and the segments that it names. Consecutive checkpoints share most of their segments.
package checkpoint

import (
	"cmp"
	"context"
	"crypto/rand"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Store is where all pipelines' states and checkpoints are.
type Store struct {
	Table   store.Table
	Objects store.Objects
	Sizes   Sizes  // the zero value stands for the defaults
	Slots   *Slots // nil if any number of segments may be handled at once
}

// Read returns a pipeline's state and its sequence in the control stream, which is 0 if it has never run.
func (s Store) Read(ctx context.Context, pipeline string) (stored.State, uint64, error) {
	var state stored.State
	seq, err := s.Table.Get(ctx, stored.StatePrefix+pipeline, stored.StateVersion, &state)
	return state, seq, err
}

// StateHandle is one run's right to change a pipeline's [stored.State]. Every change is a compare-and-set, so all of them
// fail once another run has acquired the pipeline.
type StateHandle struct {
	store    Store
	pipeline string
	retrier  *retry.Retrier

	writeLock *semaphore.Weighted // held during a change and its retries, and guards the next three fields
	seq       uint64
	writes    uint64
	maybeSent uint64 // outputs up to this many may have been sent

	// These need no lock, because a run loads or stores only one checkpoint at a time.
	inventory inventory
	// storageLimit is how much storage was in use at storageLimitAt, when an upload was refused because storage was full.
	storageLimit   int64
	storageLimitAt time.Time

	mu    sync.Mutex
	state stored.State
}

// Acquire starts a new run of a pipeline on host. It fails with
// [fatal.ErrFenced] if a host other than that one or from holds it.
func (s Store) Acquire(ctx context.Context, pipeline, host, from string, retrier *retry.Retrier) (*StateHandle, error) {
	h := &StateHandle{store: s, pipeline: pipeline, retrier: retrier, writeLock: semaphore.NewWeighted(1)}
	h.store.Sizes = cmp.Or(s.Sizes, defaultSizes)
	nonce := rand.Text()
	err := retrier.Do(ctx, "acquire", func() (err error) {
		h.state, h.seq, err = s.Read(ctx, pipeline)
		if err != nil || h.state.Nonce == nonce {
			return err
		}
		if !slices.Contains([]string{"", host, from}, h.state.Host) {
			return fatal.ErrFenced
		}
		if h.seq == 0 {
			h.state.Identity = rand.Text()
		}
		h.state.Version, h.state.Write = stored.StateVersion, 0
		h.state.Epoch, h.state.Nonce, h.state.Host = h.state.Epoch+1, nonce, host
		h.seq, err = s.Table.Swap(ctx, stored.StatePrefix+pipeline, h.seq, &h.state)
		return err
	})
	if h.state.Dirty {
		h.maybeSent = math.MaxUint64
	}
	return h, err
}

// State returns the record as last written. Its slices must not be changed.
func (h *StateHandle) State() stored.State {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.state
}

// Confirm fails with [fatal.ErrFenced] if another run has acquired the pipeline.
// It writes, because a read could be stale.
func (h *StateHandle) Confirm(ctx context.Context) error {
	return h.change(ctx, func(*stored.State) {})
}

// MarkDirty records that outputs up to a number may be sent. It must precede the commit that sends them.
func (h *StateHandle) MarkDirty(ctx context.Context, outputs uint64) error {
	return h.locked(ctx, func() error {
		h.maybeSent = outputs
		if h.State().Dirty {
			return nil
		}
		return h.write(ctx, func(s *stored.State) { s.Dirty = true })
	})
}

// Claimed says how many outputs had been sent when this run took the marker.
func (h *StateHandle) Claimed(ctx context.Context, outputs uint64) error {
	return h.locked(ctx, func() error {
		h.maybeSent = outputs
		if !h.State().NewMarker {
			return nil
		}
		return h.write(ctx, func(s *stored.State) { s.NewMarker = false })
	})
}

// MarkClean records that progress is all that has been sent, and that no more will
// be. The next run can then do without the marker.
func (h *StateHandle) MarkClean(ctx context.Context, progress stored.CommitProgress) error {
	return h.change(ctx, func(s *stored.State) {
		s.Dirty = false
		if s.Progress.Before(&progress) {
			s.Progress = progress
		}
	})
}

// SetStop records a fatal error that stands until someone resumes the pipeline. Nil clears it.
func (h *StateHandle) SetStop(ctx context.Context, stop *stored.Stop) error {
	return h.change(ctx, func(s *stored.State) { s.Stop = stop })
}

// Release leaves the pipeline to whichever host wants it.
func (h *StateHandle) Release(ctx context.Context) error {
	return h.change(ctx, func(s *stored.State) { s.Host = "" })
}

// locked calls do while it holds the write lock.
func (h *StateHandle) locked(ctx context.Context, do func() error) error {
	if err := h.writeLock.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer h.writeLock.Release(1)
	return do()
}

// change edits the record and stores it.
func (h *StateHandle) change(ctx context.Context, edit func(*stored.State)) error {
	return h.locked(ctx, func() error { return h.write(ctx, edit) })
}

// write is change for a caller that holds the write lock. After a failure it reads the record, to learn whether the
// write was stored after all, or another run has taken over.
func (h *StateHandle) write(ctx context.Context, edit func(*stored.State)) error {
	next := h.State()
	edit(&next)
	h.writes++
	next.Write = h.writes
	err := h.retrier.Do(ctx, "update "+h.store.Table.Stream, func() error {
		seq, err := h.store.Table.Swap(ctx, stored.StatePrefix+h.pipeline, h.seq, &next)
		if err == nil {
			h.seq = seq
			return nil
		}
		found, seq, readErr := h.store.Read(ctx, h.pipeline)
		switch {
		case readErr != nil:
			if failure := fatal.As(readErr); failure != nil {
				return failure
			}
			return err
		case found.Nonce != next.Nonce:
			return fatal.ErrFenced // if the read was stale, the only cost is a needless recovery
		}
		h.seq = seq
		if found.Write == next.Write {
			return nil
		}
		return err
	})
	if err == nil {
		h.mu.Lock()
		h.state = next
		h.mu.Unlock()
	}
	return err
}
