package admin

import (
	"context"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

// layout is the fingerprint and the plugin's config under which open windows were written.
type layout struct{ fingerprint, config string }

// checkMigration finds out whether the open windows of the pipeline d have to be migrated to c. If they do, it asks the
// plugin what that would do to them. It notes the answers in c.
func (s *Service) checkMigration(ctx context.Context, c *definitions.Candidate, plugin *sandbox.Plugin, d *stored.Definition) error {
	offersDiff := c.Migrates && plugin.Module().Features()&abi.FeatureDiff != 0
	if !offersDiff && abi.Compatible(string(d.Fingerprint), c.Fingerprint) {
		return nil
	}
	others := slices.DeleteFunc(s.layouts(ctx, d), func(l layout) bool { return abi.Compatible(l.fingerprint, c.Fingerprint) })
	c.Checkpointed = len(others) == 0
	if c.Checkpointed || !offersDiff {
		return nil
	}
	c.Migration = &definitions.Migration{}
	for _, l := range others {
		diff, err := plugin.Diff([]byte(l.fingerprint), []byte(l.config))
		if err != nil {
			return c.Errorf("/plugin", "%s cannot say what the change would do: %w; mend the plugin, or start over with --reset",
				c.Plugin.Ref, err)
		}
		if diff.Refusal != "" {
			c.Migration = &definitions.Migration{Refusal: strings.TrimSuffix(diff.Refusal, ".")}
			return nil
		}
		for _, sentence := range diff.Sentences {
			if !slices.Contains(c.Migration.Effects, sentence) {
				c.Migration.Effects = append(c.Migration.Effects, sentence)
			}
		}
	}
	return nil
}

// layouts returns the distinct layouts of the open windows of a pipeline, or of its shards.
func (s *Service) layouts(ctx context.Context, d *stored.Definition) (all []layout) {
	for _, key := range d.Keys() {
		l := layout{string(d.Fingerprint), string(d.PipelineOrStub().Plugin.Config)}
		if c := s.olderCheckpoint(ctx, d, key); c != nil {
			older := stored.Definition{Name: d.Name, Spec: c.Spec}
			l = layout{string(c.Fingerprint), string(older.PipelineOrStub().Plugin.Config)}
		}
		if !slices.Contains(all, l) {
			all = append(all, l)
		}
	}
	return all
}

// olderCheckpoint returns the newest checkpoint of a pipeline or a shard, if it can be read and is from an earlier revision
// than d. That happens when a change has failed or has not been carried out yet.
func (s *Service) olderCheckpoint(ctx context.Context, d *stored.Definition, key string) *stored.Checkpoint {
	state, _, err := s.host.States.Read(ctx, key)
	if err != nil || state.Generation != d.Generation || state.Revision >= d.Revision || len(state.Checkpoints) == 0 {
		return nil
	}
	data, err := s.host.States.Objects.Get(ctx, state.Checkpoints[0].Object)
	if err != nil {
		return nil
	}
	c, err := stored.DecodeCheckpoint(data)
	if err != nil {
		return nil
	}
	return c
}
