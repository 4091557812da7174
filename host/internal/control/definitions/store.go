// Package definitions stores the definitions of pipelines and their earlier revisions.
// It also holds the rules for which changes an apply accepts.
package definitions

import (
	"context"
	"errors"
	"fmt"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// ErrNoPipeline says that no pipeline has the name.
var ErrNoPipeline = errors.New("no such pipeline")

// Store keeps definitions in the control stream.
type Store struct {
	Table store.Table
}

// Get returns a pipeline's definition.
func (s Store) Get(ctx context.Context, name string) (*stored.Definition, error) {
	d, _, err := s.read(ctx, name)
	if err == nil && !d.Exists() {
		err = fmt.Errorf("%w: %s", ErrNoPipeline, name)
	}
	return d, err
}

func (s Store) read(ctx context.Context, name string) (*stored.Definition, uint64, error) {
	d := &stored.Definition{Version: stored.DefinitionVersion, Name: name}
	revision, err := s.Table.Get(ctx, stored.DefinitionPrefix+name, stored.DefinitionVersion, d)
	return d, revision, err
}

// Edit changes an existing pipeline's definition.
func (s Store) Edit(ctx context.Context, name string, edit func(*stored.Definition) error) error {
	return s.update(ctx, name, func(d *stored.Definition) (bool, error) {
		if !d.Exists() {
			return false, fmt.Errorf("%w: %s", ErrNoPipeline, name)
		}
		return true, edit(d)
	})
}

// Delete marks a pipeline as deleted and forgets its specs, if it is at the revision expected.
func (s Store) Delete(ctx context.Context, name string, expected *uint64) error {
	err := s.Edit(ctx, name, func(d *stored.Definition) error {
		if err := d.Expect(expected); err != nil {
			return err
		}
		*d = stored.Definition{Name: name, Revision: d.Revision, Generation: d.Generation, Deleted: true}
		return nil
	})
	if err != nil {
		return err
	}
	if err := s.ForgetHistory(ctx, name); err != nil {
		return fmt.Errorf("%s is deleted, but: %w", name, err)
	}
	return nil
}

// Overtake raises a definition's revision above a state's revision, if the state's is higher, and reports whether it did. If
// the state's generation is higher too, the definition starts a new generation after it, because the state of its own
// generation is gone.
func (s Store) Overtake(ctx context.Context, name string, revision, generation uint64) (raised bool, err error) {
	err = s.update(ctx, name, func(d *stored.Definition) (bool, error) {
		raised = d.Revision > 0 && d.Revision < revision
		d.Revision = revision + 1
		if d.Generation < generation {
			d.Generation, d.Reshardings, d.FormerShards = generation+1, 0, 0
		}
		return raised, nil
	})
	return raised && err == nil, err
}

// update reads, edits and writes, and starts again if someone else wrote in between.
func (s Store) update(ctx context.Context, name string, edit func(*stored.Definition) (changed bool, err error)) error {
	for pauses := store.ConflictBackoff(); ; {
		d, revision, err := s.read(ctx, name)
		if err != nil {
			return fmt.Errorf("read the definition of %s: %w", name, err)
		}
		if changed, err := edit(d); err != nil || !changed {
			return err
		}
		d.Version = d.LeastVersion()
		_, err = s.Table.Swap(ctx, stored.DefinitionPrefix+name, revision, d)
		if err == nil {
			return nil
		}
		if !errors.Is(err, jetstream.ErrConflict) {
			return store.WriteError("store the definition of "+name, err)
		}
		if err := pauses.Wait(ctx); err != nil {
			return err
		}
	}
}
