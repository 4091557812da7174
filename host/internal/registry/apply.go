package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/commit"
	"github.com/wasmark/wasmark/host/internal/spec"
)

// ErrNeedsReset marks the refusal of a change that only a new generation allows.
var ErrNeedsReset = errors.New("so the open windows cannot be kept: undo that, or start over with --reset")

// Candidate is a pipeline file whose plugin is stored and has accepted its config.
type Candidate struct {
	*spec.File
	Digest      string
	Fingerprint string
	Summary     string
}

// ApplyOptions say how to apply a Candidate.
type ApplyOptions struct {
	Reset bool      // start over as a new generation
	From  time.Time // with Reset: the arrival time to start from
	// Readers names the pipelines that read this one and are not being reset with it.
	Readers []string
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

// Apply stores c as its pipeline's definition. It refuses a change that the
// pipeline's state, or a pipeline that reads it, would not survive.
func (s Store) Apply(ctx context.Context, c *Candidate, o ApplyOptions) (outcome Outcome, err error) {
	upstreams, err := s.upstreams(ctx, c.File)
	if err != nil {
		return "", err
	}
	text := string(c.YAML())
	err = s.update(ctx, c.Name, func(d *Definition) (bool, error) {
		switch {
		case !d.exists():
			outcome = Created
		case o.Reset && len(o.Readers) > 0:
			return false, fmt.Errorf("%s cannot be reset while %s read from it: add --cascade to reset them too", c.Name, strings.Join(o.Readers, ", "))
		case o.Reset:
			outcome = Reset
		case d.Spec == text && d.Plugin == c.Digest:
			outcome = Unchanged
			return false, nil
		default:
			outcome = Configured
			if err := c.checkChange(d, o.Readers); err != nil {
				return false, err
			}
		}
		if outcome != Configured {
			*d = Definition{
				Name: c.Name, Revision: d.Revision, Generation: d.Generation + 1,
				From: o.From, Upstreams: upstreams, Paused: d.Paused && !d.Deleted,
			}
		}
		d.Revision, d.Applied = d.Revision+1, time.Now().UTC()
		d.Spec, d.Plugin, d.Fingerprint, d.Summary = text, c.Digest, []byte(c.Fingerprint), c.Summary
		return true, nil
	})
	return outcome, err
}

func (c *Candidate) checkChange(d *Definition, readers []string) error {
	old, err := d.Pipeline()
	if err != nil {
		return err
	}
	sameSource := func(a, b spec.Source) bool {
		return a.Stream == b.Stream && a.Pipeline == b.Pipeline && a.Until.Equal(b.Until)
	}
	switch {
	case c.Window != old.Window:
		return c.Errorf("/window", "the window has changed, %w", ErrNeedsReset)
	case !slices.EqualFunc(c.Sources, old.Sources, sameSource):
		return c.Errorf("/sources", "the list of sources or an `until` has changed, %w", ErrNeedsReset)
	case c.Watermark.PartitionBy != old.Watermark.PartitionBy:
		return c.Errorf("/watermark/partition_by", "partition_by has changed, %w", ErrNeedsReset)
	case !bytes.Equal(d.Fingerprint, []byte(c.Fingerprint)):
		return c.Errorf("/plugin", "the plugin's keys or accumulators have changed, %w", ErrNeedsReset)
	case len(readers) == 0:
		return nil
	case c.Sink.Stream != old.Sink.Stream || c.Sink.Subject != old.Sink.Subject:
		return c.Errorf("/sink", "%s read from this sink: moving it needs `wasmark apply --reset --cascade`", strings.Join(readers, ", "))
	}
	if pointer, fault := unchainable(&c.Pipeline); fault != "" {
		return c.Errorf(pointer, "%s read from this pipeline, but it %s", strings.Join(readers, ", "), fault)
	}
	return nil
}

// upstreams looks up the pipelines that f reads.
func (s Store) upstreams(ctx context.Context, f *spec.File) (map[string]Upstream, error) {
	found := map[string]Upstream{}
	for i, source := range f.Sources {
		if source.Pipeline == "" {
			continue
		}
		pointer := fmt.Sprintf("/sources/%d/pipeline", i)
		d, err := s.Get(ctx, source.Pipeline)
		if errors.Is(err, ErrNoPipeline) {
			return nil, f.Errorf(pointer, "there is no pipeline named %s: apply it first, or in the same command", source.Pipeline)
		}
		if err != nil {
			return nil, err
		}
		p, err := d.Pipeline()
		if err != nil {
			return nil, err
		}
		if _, fault := unchainable(p); fault != "" {
			return nil, f.Errorf(pointer, "%s %s", p.Name, fault)
		}
		if loop, err := s.reaches(ctx, d, f.Name, map[string]bool{}); err != nil {
			return nil, err
		} else if loop {
			return nil, f.Errorf(pointer, "%s reads from %s, so this pipeline would feed itself", p.Name, f.Name)
		}
		found[p.Name] = Upstream{Stream: p.Sink.Stream, Results: commit.ResultFilter(p), Generation: d.Generation}
	}
	return found, nil
}

// unchainable says why a pipeline that reads p would count some of its windows twice.
func unchainable(p *spec.Pipeline) (pointer, fault string) {
	switch {
	case p.Sink.Guarantee != spec.ExactlyOnce:
		return "/sink/guarantee", "may lose or repeat results, and sends no watermark: give it `sink.guarantee: exactly_once`"
	case !p.Emit.Final && (p.Late.Allowed > 0 || p.Emit.Early > 0):
		return "/emit", "sends several revisions of a window, and each would be counted: give it `emit.mode: final`"
	}
	return "", ""
}

// reaches reports whether d is the named pipeline or reads from it, however indirectly.
func (s Store) reaches(ctx context.Context, d *Definition, name string, seen map[string]bool) (bool, error) {
	if d.Name == name {
		return true, nil
	}
	for upstream := range maps.Keys(d.Upstreams) {
		if seen[upstream] {
			continue
		}
		seen[upstream] = true
		next, _, err := s.read(ctx, upstream)
		if err != nil {
			return false, err
		}
		if found, err := s.reaches(ctx, next, name, seen); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

// InOrder sorts files so that each comes after the pipelines it reads.
func InOrder(files []*spec.File) []*spec.File {
	byName := map[string]*spec.File{}
	for _, f := range files {
		byName[f.Name] = f
	}
	var sorted []*spec.File
	var visit func(name string)
	visit = func(name string) {
		f := byName[name]
		if f == nil {
			return
		}
		delete(byName, name)
		for _, source := range f.Sources {
			visit(source.Pipeline)
		}
		sorted = append(sorted, f)
	}
	for _, f := range files {
		visit(f.Name)
	}
	return sorted
}
