package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Users returns the names of the pipelines that use each plugin, by the plugin's digest.
func (s *Service) Users(ctx context.Context) (map[string][]string, error) {
	err := s.host.CatchUp(ctx)
	users := map[string][]string{}
	for _, p := range s.host.Pipelines() {
		users[p.Plugin] = append(users[p.Plugin], p.Name)
	}
	return users, err
}

// DeletePlugin removes a plugin that no definition and no kept checkpoint needs.
func (s *Service) DeletePlugin(ctx context.Context, ref string) error {
	p, err := s.host.Plugins.Lookup(ctx, ref)
	if err != nil {
		return err
	}
	return s.host.Plugins.Delete(ctx, p, func() error {
		users, err := s.Users(ctx)
		if err != nil {
			return err
		}
		if names := s.shown(ctx, users[p.Digest]); len(names) > 0 {
			const shown = 10
			if len(names) > shown {
				names = append(names[:shown], fmt.Sprintf("and %d more", len(names)-shown))
			}
			return refusal.Errorf("%s is in use by %s: apply another plugin there, or delete the pipeline", ref, strings.Join(names, ", "))
		}
		return s.checkCheckpoints(ctx, p)
	})
}

// checkCheckpoints refuses if a checkpoint needs the plugin. A pipeline that was changed to another plugin still recovers
// with the old one until it has taken a new checkpoint.
func (s *Service) checkCheckpoints(ctx context.Context, plugin pluginstore.Plugin) error {
	for _, p := range s.host.Pipelines() {
		if p.Revision == 1 {
			continue
		}
		for _, key := range p.AllKeys() {
			state, _, err := s.host.States.Read(ctx, key)
			if err != nil {
				return fmt.Errorf("read the state of %s: %w", key, err)
			}
			needs := func(ref stored.CheckpointRef) bool { return ref.Plugin == plugin.Digest }
			if state.Generation == p.Generation && slices.ContainsFunc(state.Checkpoints, needs) {
				if !s.Sees(ctx, p.Name) {
					return refusal.Errorf("%s is in use by %s", plugin.Ref, hiddenPipelines)
				}
				return refusal.Errorf("%s is in use by the checkpoint of %s, which has not taken up revision %d yet: "+
					"`wasmark status %[2]s` says why", plugin.Ref, p.Name, p.Revision)
			}
		}
	}
	return nil
}
