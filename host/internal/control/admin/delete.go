package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Delete removes a pipeline and its state, if it is at the revision expected. Its results stay in the sink.
func (s *Service) Delete(ctx context.Context, name string, expected *uint64) error {
	if err := s.host.CatchUp(ctx); err != nil {
		return err
	}
	if readers := s.host.Readers(name); len(readers) > 0 {
		return refusal.Errorf("%s cannot be deleted while it is read by %s: delete them first, or in the same command",
			name, strings.Join(s.shown(ctx, readers), ", "))
	}
	d, err := s.host.Definitions.Get(ctx, name)
	if err != nil {
		return err
	}
	err = s.host.Definitions.Delete(ctx, name, expected)
	if errors.Is(err, jetstream.ErrStorageFull) {
		err = s.deleteInFullStorage(ctx, d, expected)
	}
	if err == nil {
		s.host.Checkpoints.RemoveUnused(ctx, name, d.AllKeys())
		s.removeUnusedTables(ctx, name)
		if err := s.host.Definitions.Table.Remove(ctx, stored.RecomputePrefix+name); err != nil {
			s.host.Log.Warn("the record of a recompute could not be removed", "pipeline", name, "cause", err)
		}
	}
	return err
}

// deleteInFullStorage first removes a pipeline's checkpoints and history, to free storage for the record of its deletion.
func (s *Service) deleteInFullStorage(ctx context.Context, d *stored.Definition, expected *uint64) error {
	err := retryWhileFull(ctx, func() error {
		objects, err := s.host.Broker.Info(ctx, s.host.States.Objects.Stream)
		if err == nil {
			err = s.host.Checkpoints.RemoveBefore(ctx, d.AllKeys(), objects.Last+1)
		}
		if err == nil {
			err = s.host.Definitions.ForgetHistory(ctx, d.Name)
		}
		if err == nil {
			err = s.host.Definitions.Delete(ctx, d.Name, expected)
		}
		return err
	})
	if errors.Is(err, jetstream.ErrStorageFull) {
		return fmt.Errorf("the checkpoints and history of %s are removed, but %w even so, and the deletion cannot be recorded: "+
			"purge a stream or raise the limit, and run `wasmark delete %[1]s` again", d.Name, jetstream.ErrStorageFull)
	}
	return err
}
