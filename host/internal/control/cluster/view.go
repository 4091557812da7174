package cluster

import (
	"encoding/json"
	"strings"
	"sync/atomic"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// view is the control stream as far as this host has read it.
//
// The stream keeps a definition and a state for every name that was ever used, so that generations and epochs keep rising.
// The view keeps only the pipelines that some host still has to run or to erase. Code that needs a generation or an epoch
// therefore reads it from the stream.
type view struct {
	self identity

	pipelines map[string]*pipeline      // by name
	runs      map[string]*placementUnit // by key
	peers     map[string]*peer
	next      chan struct{} // closed when the view or the slots change

	position       jetstream.StreamPosition // of the newest message that it has read
	lastDefinition jetstream.StreamPosition // of the newest definition that it has read
	edition        uint64                   // counts the changes of definitions
	scans          uint64                   // counts the scans that have reached the end of the stream
	rewinds        uint64                   // counts the scans that found messages lost

	// unverified is the newest checkpoint that a state has pointed to since the object stream was last probed.
	unverified store.Object

	now     int64 // when the broker stored this host's latest heartbeat
	resumed int64 // when it stored the first heartbeat after a gap
	refused bool  // a heartbeat has been refused since the latest one was stored
}

// identity is what the view needs to know about its own host in order to judge leases.
type identity struct {
	id       string
	embedded bool
	lease    time.Duration
}

// pipeline is a name that has a definition or a state.
type pipeline struct {
	def      *stored.Definition       // nil until it is read, or if it cannot be
	position jetstream.StreamPosition // of the definition's message
	keys     []string                 // of its units, those of earlier generations included
	stage    stored.ReshardingStage

	listed atomic.Pointer[fieldList] // the last answer of [Host.Fields]
}

func (p *pipeline) exists() bool { return p != nil && p.def != nil && !p.def.Deleted }

// placementUnit is what is placed on a host: a pipeline, or one of its shards.
type placementUnit struct {
	of  *pipeline
	def *stored.Definition // the pipeline's definition as it applies to this key

	ownership
	position      jetstream.StreamPosition // of the state's message
	releasedEpoch uint64                   // this host has released its runs up to this epoch
}

// ownership is what placement needs of a state record.
type ownership struct {
	host   string // who holds it
	epoch  uint64
	stored bool // it has state
	format int  // the version of the state record

	handover   stored.Handover
	checkpoint store.Object // the newest, or zero
}

// vacant reports whether the record leaves nothing to release or to erase.
func (o ownership) vacant() bool { return o.host == "" && !o.stored }

// readOwnership reads a state record of any version, as readDefinition does a definition. In a rolling upgrade all hosts
// must agree on who runs what, so later formats have to keep the fields that are read here.
func readOwnership(data []byte) (ownership, error) {
	var state struct {
		Version           int
		Host              string
		Epoch, Generation uint64
		HandedOver        uint64 `json:"handed_over"`
		Checkpoints       json.RawMessage
	}
	if err := json.Unmarshal(data, &state); err != nil {
		return ownership{}, err
	}
	o := ownership{host: state.Host, epoch: state.Epoch, stored: state.Generation > 0, format: state.Version}
	o.handover = stored.Handover{Generation: state.Generation, HandedOver: state.HandedOver}
	var checkpoints []store.Object
	if json.Unmarshal(state.Checkpoints, &checkpoints) == nil && len(checkpoints) > 0 {
		o.checkpoint = checkpoints[0]
	}
	return o, nil
}

// readDefinition returns nil for a definition that no host could run.
func readDefinition(name string, data []byte) (*stored.Definition, error) {
	def := &stored.Definition{}
	if err := json.Unmarshal(data, def); err != nil || def.Name != name {
		return nil, err
	}
	if min(def.Shards, def.FormerShards) < 0 || max(def.Shards, def.FormerShards) > limit.Shards {
		return nil, nil
	}
	return def, nil
}

func newView(self identity) view {
	return view{
		self: self, pipelines: map[string]*pipeline{}, runs: map[string]*placementUnit{}, peers: map[string]*peer{},
		next: make(chan struct{}),
	}
}

func (v *view) pipeline(name string) *pipeline {
	if v.pipelines[name] == nil {
		v.pipelines[name] = &pipeline{}
	}
	return v.pipelines[name]
}

func (v *view) unit(key string) *placementUnit {
	if v.runs[key] == nil {
		name, _ := stored.SplitKey(key)
		u := &placementUnit{of: v.pipeline(name)}
		u.of.keys = append(u.of.keys, key)
		u.def = u.of.definitionFor(key)
		v.runs[key] = u
	}
	return v.runs[key]
}

// define sets a pipeline's definition, which is nil if it is gone or cannot be read.
func (v *view) define(name string, def *stored.Definition, position jetstream.StreamPosition) {
	p := v.pipeline(name)
	p.def, p.position = def, position
	v.edition++
	if def != nil {
		def.CacheParsedSpec()
	}
	v.defineUnits(p)
}

// positionOf returns the position of the view's message for a definition's or a state's key. It is zero if there is none.
func (v *view) positionOf(key string) jetstream.StreamPosition {
	if name, ok := strings.CutPrefix(key, stored.DefinitionPrefix); ok && v.pipelines[name] != nil {
		return v.pipelines[name].position
	}
	if run, ok := strings.CutPrefix(key, stored.StatePrefix); ok && v.runs[run] != nil {
		return v.runs[run].position
	}
	return jetstream.StreamPosition{}
}

func (v *view) notify() {
	close(v.next)
	v.next = make(chan struct{})
}

// pipelineOf returns the name in the key of a definition or a state.
func pipelineOf(key string) string {
	_, run, _ := strings.Cut(key, ".")
	name, _ := stored.SplitKey(run)
	return name
}

// forgettable reports whether a definition or a state is one that the view does not keep.
func forgettable(key string, m *jetstream.Message) bool {
	if name, ok := strings.CutPrefix(key, stored.DefinitionPrefix); ok {
		def, _ := readDefinition(name, m.Data)
		return def != nil && def.Deleted
	}
	state, _ := readOwnership(m.Data)
	return state.vacant()
}
