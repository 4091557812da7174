package definitions

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/core/access"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// ErrNeedsReset marks the refusal of a change that only a new generation allows.
var ErrNeedsReset = errors.New("so the open windows cannot be kept: undo that, or start over with --reset")

// Candidate is a pipeline file whose plugin is stored and has accepted its config.
type Candidate struct {
	*spec.File
	Digest      string
	Fingerprint string
	Summary     string
	Migrates    bool // the plugin can take over accumulators of another fingerprint
	// Checkpointed is true if the open windows are known to have this fingerprint. The stored definition has another
	// when a change of plugin has failed or has not been carried out yet.
	Checkpointed bool
	// Migration is nil unless the open windows have another fingerprint, and the plugin has been asked about them.
	Migration *Migration

	text string // the spec as it is stored, once a plan has needed that
}

// Migration is what a plugin says about taking over the open windows.
type Migration struct {
	Effects []string // sentences on what happens to them
	Refusal string   // why it cannot take them over; empty if it can
}

// ApplyOptions say how to apply a Candidate.
type ApplyOptions struct {
	Reset bool      // start over as a new generation
	From  time.Time // with Reset: the arrival time to start from
	// Readers names the pipelines that read this one. With Cascade, the caller resets them next.
	Readers  []string
	Cascade  bool
	Expected *uint64 // see [stored.Definition.Expect]
}

// Outcome is what an apply did.
type Outcome string

// The outcomes.
const (
	Created    Outcome = "created"
	Configured Outcome = "configured"
	Unchanged  Outcome = "unchanged"
	Reset      Outcome = "reset"
)

// Change is what an apply did, or would do.
type Change struct {
	Outcome
	Before   *stored.Definition // nil if there was none
	After    *stored.Definition
	Migrates bool // the plugin has to convert the open windows
	// Migration is what the plugin has said about that. It is nil if the plugin does not offer diff.
	Migration *Migration
}

func (c *Candidate) fits(d *stored.Definition) bool {
	return c.Checkpointed || c.Migration == nil && abi.Compatible(string(d.Fingerprint), c.Fingerprint)
}

// Apply stores c as its pipeline's definition. It refuses a change that the
// pipeline's state, or a pipeline that reads it, would not survive.
func (s Store) Apply(ctx context.Context, c *Candidate, o ApplyOptions) (change Change, err error) {
	upstreams, err := s.upstreams(ctx, c.File, nil)
	if err != nil {
		return Change{}, err
	}
	err = s.update(ctx, c.Name, func(d *stored.Definition) (changed bool, err error) {
		change, err = s.plan(ctx, c, d, upstreams, o)
		if err != nil || change.Outcome == Unchanged {
			return false, err
		}
		if err := s.noteBuckets(ctx, c, &change); err != nil {
			return false, err
		}
		*d = *change.After
		if change.Before != nil {
			err = s.addToHistory(ctx, change.Before)
		}
		return true, err
	})
	return change, err
}

// noteBuckets records the broker's time for each bucket that a change begins to use.
func (s Store) noteBuckets(ctx context.Context, c *Candidate, change *Change) error {
	added := c.Buckets()
	if change.Outcome == Configured {
		earlier := change.Before.PipelineOrStub().Buckets()
		added = slices.DeleteFunc(added, func(bucket string) bool { return slices.Contains(earlier, bucket) })
	}
	if len(added) == 0 {
		return nil
	}
	info, err := s.Table.Broker.Info(ctx, s.Table.Stream)
	since := map[string]int64{}
	maps.Copy(since, change.After.BucketsSince)
	for _, bucket := range added {
		since[bucket] = info.Now
	}
	change.After.BucketsSince = since
	return err
}

// Plan returns what Apply would do. Even if it refuses the change, the Change has Before and After. pending names source
// pipelines that would be applied first, so their stored definitions are not checked.
func (s Store) Plan(ctx context.Context, c *Candidate, o ApplyOptions, pending []string) (Change, error) {
	upstreams, err := s.upstreams(ctx, c.File, pending)
	if err != nil {
		return Change{}, err
	}
	d, _, err := s.read(ctx, c.Name)
	if err != nil {
		return Change{}, err
	}
	return s.plan(ctx, c, d, upstreams, o)
}

func (s Store) plan(
	ctx context.Context, c *Candidate, d *stored.Definition, upstreams map[string]stored.Upstream, o ApplyOptions,
) (Change, error) {
	caller := access.Of(ctx)
	if caller.Scope != nil && d.Exists() && !caller.Sees(d.PipelineOrStub().Labels) {
		return Change{}, c.Errorf("/name", "%w", caller.Deny("the name %s", c.Name))
	}
	change, err := c.change(*d, upstreams, o, caller.Name)
	if err != nil {
		return change, err
	}
	return change, s.checkResharding(ctx, change, o.Readers)
}

func (c *Candidate) change(
	d stored.Definition, upstreams map[string]stored.Upstream, o ApplyOptions, by string,
) (change Change, err error) {
	if err := d.Expect(o.Expected); err != nil {
		return Change{}, err
	}
	if d.Exists() {
		change.Before = new(d)
	}
	if c.text == "" {
		c.text = string(c.YAML())
	}
	change.After = &d
	switch {
	case !d.Exists():
		change.Outcome = Created
	case o.Reset && len(o.Readers) > 0 && !o.Cascade:
		change.Outcome = Reset
		err = refusal.Errorf("%s cannot be reset while it is read by %s: add --cascade to reset them too",
			c.Name, strings.Join(o.Readers, ", "))
	case o.Reset:
		change.Outcome, err = Reset, c.checkReaders(o.Readers)
	case d.Spec == c.text && d.Plugin == c.Digest:
		change.Outcome = Unchanged
		return change, nil
	default:
		change.Outcome, change.Migrates, change.Migration = Configured, !c.fits(&d), c.Migration
		err = c.checkChange(&d, o.Readers)
	}
	if change.Outcome != Configured {
		d = stored.Definition{
			Name: c.Name, Revision: d.Revision, Generation: d.Generation + 1, From: o.From, Upstreams: upstreams,
			Paused: d.Paused && !d.Deleted, Created: d.Created,
		}
	}
	d.Revision, d.Applied, d.By = d.Revision+1, time.Now().UTC(), by
	if change.Outcome == Created {
		d.Created = d.Applied
	}
	d.SetSpec(c.text, &c.Pipeline)
	d.Plugin, d.Fingerprint, d.Summary = c.Digest, []byte(c.Fingerprint), c.Summary
	if change.Outcome == Configured && d.Shards != c.Shards {
		d.Reshardings, d.FormerShards = d.Reshardings+1, d.Shards
	}
	d.Placement, d.Shards = c.Placement, c.Shards
	if d.Shards > 0 && d.Began.IsZero() {
		d.Began = d.Applied
	}
	return change, err
}

func (c *Candidate) checkChange(d *stored.Definition, readers []string) error {
	old, err := d.Pipeline()
	if err != nil {
		return err
	}
	switch old.Shape().Compare(c.Shape()) {
	case spec.KeyGroupsChanged:
		return c.keyGroupsChanged(old)
	case spec.WindowChanged:
		return c.Errorf("/window", "the window has changed, %w", ErrNeedsReset)
	case spec.SourcesChanged:
		return c.Errorf("/sources", "the list of sources or an `until` has changed, %w", ErrNeedsReset)
	case spec.ShardSubjectsChanged:
		return c.Errorf("/sources", "other `subjects` can move keys between the key groups, %w", ErrNeedsReset)
	case spec.PartitionByChanged:
		return c.Errorf("/watermark/partition_by", "partition_by has changed, %w", ErrNeedsReset)
	case spec.ScopeChanged:
		return c.Errorf("/watermark/scope", "watermark.scope has changed, %w", ErrNeedsReset)
	case spec.SameShape:
	}
	switch {
	case !c.fits(d) && !c.Migrates:
		return c.Errorf("/plugin", "the plugin's keys or accumulators have changed, %w", ErrNeedsReset)
	case c.Migration != nil && c.Migration.Refusal != "":
		return c.Errorf("/plugin", "%s, %w", c.Migration.Refusal, ErrNeedsReset)
	case len(readers) > 0 && (c.Sink.Stream != old.Sink.Stream || c.Sink.Subject != old.Sink.Subject):
		return c.Errorf("/sink", "this sink is read by %s: moving it needs `wasmark apply --reset --cascade`", strings.Join(readers, ", "))
	}
	return c.checkReaders(readers)
}

func (c *Candidate) checkReaders(readers []string) error {
	if pointer, fault := whyNotASource(&c.Pipeline); fault != "" && len(readers) > 0 {
		return c.Errorf(pointer, "this pipeline is read by %s, but it %s", strings.Join(readers, ", "), fault)
	}
	return nil
}
