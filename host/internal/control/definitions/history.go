package definitions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/stored"
)

func historyKey(name, slot string) string { return "history." + name + "." + slot }

// addToHistory stores a definition that is about to be replaced. A revision's spec never changes, so no harm is done if the
// replacement then fails. The keys form a ring, in which the newest revision overwrites the oldest.
func (s Store) addToHistory(ctx context.Context, d *stored.Definition) error {
	if err := s.Table.Put(ctx, historyKey(d.Name, strconv.FormatUint(d.Revision%limit.Revisions, 10)), d); err != nil {
		return store.WriteError(fmt.Sprintf("keep revision %d of %s", d.Revision, d.Name), err)
	}
	return nil
}

// ForgetHistory removes a pipeline's earlier revisions.
func (s Store) ForgetHistory(ctx context.Context, name string) error {
	if err := s.Table.Remove(ctx, historyKey(name, "*")); err != nil {
		return fmt.Errorf("remove the history of %s: %w", name, err)
	}
	return nil
}

// History returns the revisions of a pipeline that are kept, oldest first. The last is the current one.
func (s Store) History(ctx context.Context, name string) ([]*stored.Definition, error) {
	current, err := s.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	kept, err := s.Earlier(ctx, current)
	return append(kept, current), err
}

// Earlier returns the kept revisions that came before a definition, oldest first.
func (s Store) Earlier(ctx context.Context, current *stored.Definition) ([]*stored.Definition, error) {
	kept, err := store.Scan[stored.Definition](ctx, s.Table, historyKey(current.Name, "*"), stored.DefinitionVersion)
	kept = slices.DeleteFunc(kept, func(d *stored.Definition) bool { return d.Revision >= current.Revision })
	slices.SortFunc(kept, func(a, b *stored.Definition) int { return cmp.Compare(a.Revision, b.Revision) })
	return kept, err
}

// Revision returns one of the revisions that are kept.
func (s Store) Revision(ctx context.Context, name string, revision uint64) (*stored.Definition, error) {
	kept, err := s.History(ctx, name)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(kept, func(d *stored.Definition) bool { return d.Revision == revision }); i >= 0 {
		return kept[i], nil
	}
	if len(kept) == 1 {
		return nil, fmt.Errorf("%w: %s has had only revision %d", ErrNoRevision, name, kept[0].Revision)
	}
	return nil, fmt.Errorf("%w: of %s, revisions %d to %d are kept", ErrNoRevision, name, kept[0].Revision, kept[len(kept)-1].Revision)
}

// ErrNoRevision says that a pipeline never had a revision, or that it is no longer kept.
var ErrNoRevision = errors.New("no such revision")
