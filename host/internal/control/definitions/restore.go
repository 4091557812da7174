package definitions

import (
	"context"

	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Record returns what is stored under a name, which may be the record of a deletion. Its revision is 0 if there is nothing.
func (s Store) Record(ctx context.Context, name string) (*stored.Definition, error) {
	d, _, err := s.read(ctx, name)
	return d, err
}

// ForgetDeletion removes the record that a pipeline was deleted. While that stands, hosts erase any state of the name.
func (s Store) ForgetDeletion(ctx context.Context, name string) error {
	d, seq, err := s.read(ctx, name)
	if err != nil || !d.Deleted {
		return err
	}
	return s.Table.Broker.Purge(ctx, s.Table.Stream, s.Table.Subject(stored.DefinitionPrefix+name), seq+1)
}

// Restore stores a definition and its earlier revisions as they were, under a name that has no record.
func (s Store) Restore(ctx context.Context, d *stored.Definition, history []*stored.Definition) error {
	for _, earlier := range history {
		if err := s.addToHistory(ctx, earlier); err != nil {
			return err
		}
	}
	if _, err := s.Table.Swap(ctx, stored.DefinitionPrefix+d.Name, 0, d); err != nil {
		return store.WriteError("store the definition", err)
	}
	return nil
}
