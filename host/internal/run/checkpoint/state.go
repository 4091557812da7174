package checkpoint

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
	"github.com/wasmark/wasmark/host/internal/run/sourcereader"
)

// StateVersion is the format of the state records that this release writes.
// Version 2 only adds fields. It keeps the pipeline from hosts that could not read its checkpoints.
const StateVersion = 2

// StatePrefix starts the key of a pipeline's State.
const StatePrefix = "state."

// State is a pipeline's record in the control stream.
type State struct {
	Version          int    `json:"version"`
	sinkwriter.Owner        // Host is empty once the run has let go
	Write            uint64 `json:"write"` // counts the run's writes, so that it can tell whether one landed

	Generation  uint64 `json:"generation"`
	Revision    uint64 `json:"revision"`              // of the definition in the checkpoints
	Checkpoints []Ref  `json:"checkpoints,omitempty"` // newest first
	// Progress is where the newest checkpoint stands, or the last run came to rest. Unless Dirty is set,
	// nothing has been sent beyond it.
	Progress sinkwriter.Progress `json:"progress"`
	Dirty    bool                `json:"dirty,omitempty"`
	// NewMarker says that the next run overwrites the marker without heeding
	// it, as the pipeline has been forced on or its marker has moved.
	NewMarker bool `json:"new_marker,omitempty"`

	Stop *Stop `json:"stop,omitempty"`
}

// Ref points to a whole checkpoint.
type Ref struct {
	store.Object
	Cut              sourcereader.Cut `json:"cut"` // its sequences move on while the pipeline is quiet
	sinkwriter.Tally                  // version 1 lacks the hash
	Plugin           string           `json:"plugin"`        // the digest of the plugin that it needs
	Sink             jetstream.Stamp  `json:"sink,omitzero"` // a position in the sink that follows its outputs
}

// Stop is a halt that stands, on any host, until a person answers it.
type Stop struct {
	Epoch uint64 `json:"epoch"`
	Cause string `json:"cause"`

	// Version 1 lacks these.
	WayOn    string           `json:"way_on,omitempty"`
	Risk     fatal.Risk       `json:"risk,omitempty"`
	Revision uint64           `json:"revision,omitempty"` // of the definition that halted
	Reached  sourcereader.Cut `json:"reached,omitzero"`   // how far any run had read, which may be beyond the checkpoints
}

// Halt returns the halt as its run met it.
func (s *Stop) Halt() *fatal.Halt {
	if s.Risk == "" {
		return fatal.LostInput("%s", s.Cause)
	}
	return &fatal.Halt{Cause: s.Cause, WayOn: s.WayOn, Risk: s.Risk}
}

// Store is where all pipelines' states and checkpoints are.
type Store struct {
	Table   store.Table
	Objects store.Objects
}

// Read returns a pipeline's state and its revision, which is 0 if it has never run.
func (s Store) Read(ctx context.Context, pipeline string) (State, uint64, error) {
	var state State
	revision, err := s.Table.Get(ctx, StatePrefix+pipeline, StateVersion, &state)
	return state, revision, err
}

// Keeper is one run's hold on a pipeline's State. Every change is a
// compare-and-set, so all of them fail once another run has acquired it.
type Keeper struct {
	store    Store
	pipeline string
	waits    *retry.Waits

	turn     chan struct{} // held over a change, retries and all
	revision uint64
	writes   uint64
	sending  uint64 // outputs up to this many may have been sent

	// storageLimit is how much storage was in use when an upload was refused for want of it, at storageLimitAt.
	// One upload is under way at a time.
	storageLimit   int64
	storageLimitAt time.Time

	mu    sync.Mutex
	state State
}

// Acquire starts a new run of a pipeline on host. It fails with
// stream.ErrFenced if a host other than that one or from holds it.
func (s Store) Acquire(ctx context.Context, pipeline, host, from string, waits *retry.Waits) (*Keeper, error) {
	k := &Keeper{store: s, pipeline: pipeline, waits: waits, turn: make(chan struct{}, 1)}
	nonce := rand.Text()
	err := waits.Retry(ctx, "acquire", func() (err error) {
		if k.state, k.revision, err = s.Read(ctx, pipeline); err != nil || k.state.Nonce == nonce {
			return err
		}
		if !slices.Contains([]string{"", host, from}, k.state.Host) {
			return fatal.ErrFenced
		}
		if k.revision == 0 {
			k.state.Lineage = rand.Text()
		}
		k.state.Version, k.state.Write = StateVersion, 0
		k.state.Epoch, k.state.Nonce, k.state.Host = k.state.Epoch+1, nonce, host
		k.revision, err = s.Table.Swap(ctx, StatePrefix+pipeline, k.revision, &k.state)
		return err
	})
	if k.state.Dirty {
		k.sending = ^uint64(0)
	}
	return k, err
}

// State returns the record as last written. Its slices must not be changed.
func (k *Keeper) State() State {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.state
}

// Confirm fails with stream.ErrFenced if another run has acquired the pipeline.
// It writes, because a read could be stale.
func (k *Keeper) Confirm(ctx context.Context) error {
	return k.change(ctx, func(*State) {})
}

// Sending must precede a commit that takes the outputs up to a number.
func (k *Keeper) Sending(ctx context.Context, outputs uint64) error {
	defer k.takeTurn()()
	if k.sending = outputs; k.State().Dirty {
		return nil
	}
	return k.write(ctx, func(s *State) { s.Dirty = true })
}

// Claimed says how many outputs had been sent when this run took the marker.
func (k *Keeper) Claimed(ctx context.Context, outputs uint64) error {
	defer k.takeTurn()()
	k.sending = outputs
	if !k.State().NewMarker {
		return nil
	}
	return k.write(ctx, func(s *State) { s.NewMarker = false })
}

// Rest records that progress is all that has been sent, and that no more will
// be. The next run can then do without the marker.
func (k *Keeper) Rest(ctx context.Context, progress sinkwriter.Progress) error {
	return k.change(ctx, func(s *State) {
		s.Dirty = false
		if s.Progress.Before(&progress) {
			s.Progress = progress
		}
	})
}

// SetStop records a halt that needs an answer, or with nil that it has had one.
func (k *Keeper) SetStop(ctx context.Context, stop *Stop) error {
	return k.change(ctx, func(s *State) { s.Stop = stop })
}

// Release leaves the pipeline to whichever host wants it.
func (k *Keeper) Release(ctx context.Context) error {
	return k.change(ctx, func(s *State) { s.Host = "" })
}

func (k *Keeper) takeTurn() (done func()) {
	k.turn <- struct{}{}
	return func() { <-k.turn }
}

func (k *Keeper) change(ctx context.Context, edit func(*State)) error {
	defer k.takeTurn()()
	return k.write(ctx, edit)
}

func (k *Keeper) write(ctx context.Context, edit func(*State)) error {
	next := k.State()
	edit(&next)
	k.writes++
	next.Write = k.writes
	err := k.waits.Retry(ctx, "update "+k.store.Table.Stream, func() error {
		revision, err := k.store.Table.Swap(ctx, StatePrefix+k.pipeline, k.revision, &next)
		if err == nil {
			k.revision = revision
			return nil
		}
		found, revision, readErr := k.store.Read(ctx, k.pipeline)
		switch {
		case readErr != nil:
			if halt := fatal.AsHalt(readErr); halt != nil {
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
