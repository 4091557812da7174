package admin

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Pause makes a pipeline take a checkpoint and read no further.
func (s *Service) Pause(ctx context.Context, name string) error {
	return retryWhileFull(ctx, func() error {
		err := s.host.Definitions.Edit(ctx, name, func(d *stored.Definition) error {
			d.Paused = true
			return nil
		})
		if errors.Is(err, jetstream.ErrStorageFull) {
			return errors.Join(err, s.removeFallbacks(ctx, name))
		}
		return err
	})
}

// Resume starts a pipeline that is paused or stopped. With force, a pipeline that stopped to avoid losing or repeating data
// continues anyway, and the warnings say what that costs.
func (s *Service) Resume(ctx context.Context, name string, force bool) (warnings []string, err error) {
	err = s.host.Definitions.Edit(ctx, name, func(d *stored.Definition) error {
		stopped := map[string]uint64{}
		warnings = nil
		for _, key := range d.AllKeys() {
			state, _, err := s.host.States.Read(ctx, key)
			if err != nil {
				return err
			}
			if state.Stop == nil {
				continue
			}
			stopped[key] = state.Stop.Epoch
			if cost := costOfForce(name, state.Stop.Err()); force && !slices.Contains(warnings, cost) {
				warnings = append(warnings, cost)
			}
		}
		d.Paused, d.Resume = false, nil
		switch {
		case len(stopped) > 0:
			d.Resume = &stored.ResumeRequest{Epochs: stopped, Force: force}
		case force:
			return refusal.Errorf("%s has not stopped over lost input or results, so there is nothing to force. "+
				"If its plugin or config is at fault, apply the fix, which goes on with the open windows; "+
				"`wasmark status %[1]s` says more", name)
		}
		return nil
	})
	return warnings, err
}

// costOfForce rewords a fatal error's remedy for a user who has already chosen force over a reset.
func costOfForce(name string, stop *fatal.Error) string {
	return strings.NewReplacer("; "+fatal.OrReset, "", "resume NAME", "resume "+name).Replace(stop.Remedy)
}
