package admin

import (
	"context"
	"errors"

	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// Rollback applies an earlier revision's spec and plugin as a new revision. A revision of 0 means the one before the current
// one.
func (s *Service) Rollback(ctx context.Context, name string, revision uint64, o ApplyOptions) (Applied, error) {
	current, err := s.host.Definitions.Get(ctx, name)
	if err != nil {
		return Applied{}, err
	}
	if revision == 0 {
		revision = current.Revision - 1
	}
	if o.Expected == nil {
		o.Expected = &current.Revision
	}
	d, err := s.host.Definitions.Revision(ctx, name, revision)
	if err != nil {
		return Applied{}, err
	}
	f, err := storedFile(d)
	if err != nil {
		return Applied{}, err
	}
	_, wasm, err := s.host.Modules.Find(ctx, d.Plugin)
	if errors.Is(err, pluginstore.ErrNoPlugin) {
		err = refusal.Errorf("%s needs plugin %s (%s), which has been deleted: push it again", f.Path, f.Plugin.Ref, d.Plugin)
	}
	if err != nil {
		return Applied{}, err
	}
	a, err := s.Apply(ctx, f, wasm, o)
	if _, placed := errors.AsType[*spec.Error](err); placed {
		err = refusal.Errorf("%s", err.Error()) // its line numbers do not refer to a file of the caller's
	}
	return a, err
}
