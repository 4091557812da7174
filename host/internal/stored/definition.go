package stored

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// DefinitionVersion is the newest format of definitions. Version 2 adds key groups, shards that the host splits, resharding,
// and the keys that [spec.Pipeline.UsesNewerKeys] names. A definition that needs none of them is written as version 1, so that
// older hosts can still run it.
const DefinitionVersion = 2

// DefinitionPrefix starts the key of a pipeline's Definition.
const DefinitionPrefix = "spec."

// Definition is what people have asked of a pipeline. Hosts only read it. Any
// write to it makes the pipeline's host start a new run.
type Definition struct {
	Version    int       `json:"version"`
	Name       string    `json:"name"`
	Revision   uint64    `json:"revision"` // counts the applies that changed something
	Generation uint64    `json:"generation"`
	Applied    time.Time `json:"applied"`
	By         string    `json:"by,omitempty"`     // the name of the token that applied it
	Created    time.Time `json:"created,omitzero"` // when a pipeline of this name was last created; the first release leaves it out
	Began      time.Time `json:"began,omitzero"`   // when this generation first had shards
	From       time.Time `json:"from,omitzero"`    // where this generation starts; it overrides the sources' own `start`

	Spec        string              `json:"spec"`
	Plugin      string              `json:"plugin"` // its digest
	Fingerprint []byte              `json:"fingerprint"`
	Summary     string              `json:"summary"`
	Placement   map[string]string   `json:"placement,omitempty"` // from the spec, for hosts that have not parsed it
	Shards      int                 `json:"shards,omitempty"`    // likewise
	Upstreams   map[string]Upstream `json:"upstreams,omitempty"`
	// BucketsSince has the time from which this generation has used each bucket. It also has those that it no longer uses.
	BucketsSince map[string]int64 `json:"buckets_since,omitempty"`

	// Reshardings counts how often Shards has changed in this generation. FormerShards is what it was before the last time.
	Reshardings  uint64 `json:"reshardings,omitempty"`
	FormerShards int    `json:"former_shards,omitempty"`

	Paused bool `json:"paused,omitempty"`
	// A deleted definition stays, so that a new pipeline with the same name gets a new generation.
	Deleted bool           `json:"deleted,omitempty"`
	Resume  *ResumeRequest `json:"answer,omitempty"`
	// Redrive asks to handle again the records that were rejected up to this time, by the sink stream's clock.
	Redrive int64 `json:"redrive,omitempty"`

	// Shard is set in what [Definition.For] returns for a shard.
	Shard *int `json:"-"`
	// Successors is set in what [Definition.For] returns for a former key. It has the keys that take the state over.
	Successors []string `json:"-"`

	parsed func() (*spec.Pipeline, error)
}

// Upstream is where a source pipeline's results are, and which generation of them is read.
type Upstream struct {
	Stream     string `json:"stream"`
	Results    string `json:"results"` // a filter
	Generation uint64 `json:"generation"`
	// From and Until bound the upstream's input, so that a downstream window that crosses them is marked as partial too.
	From  time.Time `json:"from,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Resharded says that the upstream's number of shards had already changed when this pipeline began to read it.
	Resharded bool `json:"resharded,omitempty"`
}

// LeastVersion returns the oldest format whose hosts can run the definition.
func (d *Definition) LeastVersion() int {
	p := d.PipelineOrStub()
	newer := d.Reshardings > 0 || p.UsesNewerKeys() || p.Shards > 0 && !p.SplitBySource()
	for _, u := range d.Upstreams {
		newer = newer || u.Resharded
	}
	if newer {
		return DefinitionVersion
	}
	return 1
}

// Bounds returns the latest time from which a source of p is read, and the
// earliest up to which one is, those of upstream pipelines included. Either may be zero.
func (d *Definition) Bounds(p *spec.Pipeline) (from, until time.Time) {
	narrow := func(start, end time.Time) {
		if start.After(from) {
			from = start
		}
		if !end.IsZero() && (until.IsZero() || end.Before(until)) {
			until = end
		}
	}
	for _, s := range p.Sources {
		narrow(cmp.Or(d.From, s.Start), s.Until)
		narrow(d.Upstreams[s.Pipeline].From, d.Upstreams[s.Pipeline].Until)
	}
	return from, until
}

// ResumeRequest asks to resume the runs that were stopped by a fatal error when the request was made.
type ResumeRequest struct {
	Epochs map[string]uint64 `json:"epochs"` // of the stopped runs, by their [Definition.Key]
	Force  bool              `json:"force,omitempty"`
}

// CacheParsedSpec has the spec parsed only once. Neither d nor what [Definition.Pipeline] returns may be changed afterwards.
func (d *Definition) CacheParsedSpec() {
	d.parsed = sync.OnceValues(func() (*spec.Pipeline, error) { return ParseStored(d.Name, d.Spec) })
}

// SetSpec sets the spec together with what it was written from, which may not be changed afterwards.
func (d *Definition) SetSpec(text string, p *spec.Pipeline) {
	d.Spec, d.parsed = text, func() (*spec.Pipeline, error) { return p, nil }
}

// Pipeline parses the definition's spec.
func (d *Definition) Pipeline() (*spec.Pipeline, error) {
	if d.parsed != nil {
		return d.parsed()
	}
	return ParseStored(d.Name, d.Spec)
}

// PipelineOrStub is like Pipeline, but returns a stub that has only the name if parsing fails.
func (d *Definition) PipelineOrStub() *spec.Pipeline {
	p, err := d.Pipeline()
	if err != nil {
		return &spec.Pipeline{Name: d.Name}
	}
	return p
}

// ParseStored parses a spec that a host has stored.
func ParseStored(name, text string) (*spec.Pipeline, error) {
	files, err := spec.Parse(name, []byte(text))
	if err != nil {
		return nil, &fatal.Error{
			Cause:  fmt.Sprintf("this release cannot read the stored spec: %v", err),
			Remedy: "upgrade this host to the release that applied it",
		}
	}
	return new(files[0].Pipeline), nil
}

// Exists reports whether the pipeline has been applied and not deleted since.
func (d *Definition) Exists() bool { return d.Revision > 0 && !d.Deleted }

// ErrStale marks the refusal of a change that was meant for another revision.
var ErrStale = errors.New("someone else has changed it")

// Expect fails with [ErrStale] unless revision is nil or d's own, which counts as 0 if the pipeline does not exist.
func (d *Definition) Expect(revision *uint64) error {
	switch {
	case revision == nil, d.Exists() && *revision == d.Revision, !d.Exists() && *revision == 0:
		return nil
	case !d.Exists():
		return fmt.Errorf("%s does not exist, and was expected at revision %d: %w", d.Name, *revision, ErrStale)
	}
	return fmt.Errorf("%s is at revision %d, and was expected at %d: %w; `wasmark history %[1]s` shows how",
		d.Name, d.Revision, *revision, ErrStale)
}
