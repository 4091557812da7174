package definitions

import (
	"context"
	"fmt"

	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// keyGroupsChanged returns the refusal of a change in the number of key groups.
func (c *Candidate) keyGroupsChanged(old *spec.Pipeline) error {
	before := old.Groups()
	switch {
	case c.KeyGroups > 0 || !c.SplitBySource():
		return c.Errorf("/key_groups", "going from %d to %d key groups moves keys between them, %w", before, c.Groups(), ErrNeedsReset)
	case c.Shards <= before:
		return c.Errorf("/shards", "going from %d to %d shards keeps the open windows if you add `key_groups: %d`. "+
			"Without that, {shard} runs only up to %d, which moves keys between the key groups, %w",
			max(old.Shards, 1), c.Shards, before, c.Shards-1, ErrNeedsReset)
	}
	return c.Errorf("/shards", "going from %d to %d shards needs more than the %d key groups that {shard} stands for, "+
		"and that moves keys between them, %w", max(old.Shards, 1), c.Shards, before, ErrNeedsReset)
}

// checkResharding refuses a change in the number of shards that cannot be made yet.
func (s Store) checkResharding(ctx context.Context, change Change, readers []string) error {
	if change.Outcome != Configured || change.Before.Shards == change.After.Shards {
		return nil
	}
	if err := s.CheckNotResharding(ctx, change.Before, "change `shards` again"); err != nil {
		return err
	}
	for _, name := range readers {
		reader, _, err := s.read(ctx, name)
		if err != nil {
			return err
		}
		states, err := s.states(ctx, reader.Keys())
		if err != nil {
			return err
		}
		for _, state := range states {
			if state.Version == 1 {
				return refusal.Errorf("%s is read by %s, which runs on a host of an older release and could not follow a change of `shards`: "+
					"upgrade that host first", change.Before.Name, name)
			}
		}
	}
	return nil
}

// CheckNotResharding refuses an action, which it names in the refusal, while d's number of shards is being changed.
func (s Store) CheckNotResharding(ctx context.Context, d *stored.Definition, action string) error {
	if d.Reshardings == 0 {
		return nil
	}
	states, err := s.states(ctx, d.Keys())
	if err != nil || d.Stage(func(key string) stored.Handover { return states[key].Handover() }) == stored.NotResharding {
		return err
	}
	help := "`wasmark status %[1]s` says what that waits for"
	if d.Paused {
		help = "it is paused, so run `wasmark resume %[1]s` first"
	}
	return refusal.Errorf("%s is still going from %d to %d shards, and you can %s once that is done: "+help,
		d.Name, max(d.FormerShards, 1), max(d.Shards, 1), action)
}

// states reads state records. A key that has none gets the zero value.
func (s Store) states(ctx context.Context, keys []string) (map[string]stored.State, error) {
	states := map[string]stored.State{}
	for _, key := range keys {
		var state stored.State
		if _, err := s.Table.Get(ctx, stored.StatePrefix+key, stored.StateVersion, &state); err != nil {
			return nil, fmt.Errorf("read the state of %s: %w", key, err)
		}
		states[key] = state
	}
	return states, nil
}

// reshardingWarnings returns the warnings for a change in the number of shards.
func reshardingWarnings(before, after *spec.Pipeline) []string {
	if after.Shards <= before.Shards || !after.SplitBySource() || len(after.Watermark.Partitions) == 0 || after.Watermark.IdleTimeout > 0 {
		return nil
	}
	return []string{"each shard waits for all of `watermark.partitions`, even those whose records now go to another shard; " +
		"remove the list, or set `watermark.idle_timeout`"}
}
