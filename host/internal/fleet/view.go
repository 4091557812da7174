package fleet

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/checkpoint"
	"github.com/wasmark/wasmark/host/internal/limit"
	"github.com/wasmark/wasmark/host/internal/registry"
	"github.com/wasmark/wasmark/host/internal/stream"
)

// view is the control stream as far as this host has read it.
type view struct {
	seq       uint64
	pipelines map[string]*pipeline // by name
	runs      map[string]*entry    // by key
	peers     map[string]*peer
	next      chan struct{} // closed when the view or the slots change

	now     int64 // when the broker stored this host's latest heartbeat
	resumed int64 // likewise for the first one after a break
}

// pipeline is a name that has, or has had, a definition or a state.
type pipeline struct {
	def    *registry.Definition // nil until it is read, or if it cannot be
	defSeq uint64
	keys   []string // of its entries, those of earlier generations included
}

func (p *pipeline) exists() bool { return p != nil && p.def != nil && !p.def.Deleted }

// entry is what is placed on a host: a pipeline, or one of its shards.
type entry struct {
	of  *pipeline
	def *registry.Definition // the pipeline's, as it applies here

	host   string // who holds it
	epoch  uint64
	stored bool   // it has state
	format int    // of its state
	spent  uint64 // this host has let go of runs up to this epoch
}

func newView() view {
	return view{pipelines: map[string]*pipeline{}, runs: map[string]*entry{}, peers: map[string]*peer{}, next: make(chan struct{})}
}

func (v *view) pipeline(name string) *pipeline {
	if v.pipelines[name] == nil {
		v.pipelines[name] = &pipeline{}
	}
	return v.pipelines[name]
}

func (v *view) entry(key string) *entry {
	if v.runs[key] == nil {
		name, _ := registry.SplitKey(key)
		e := &entry{of: v.pipeline(name)}
		if e.of.keys = append(e.of.keys, key); e.of.def != nil {
			e.def = e.of.def.For(key)
		}
		v.runs[key] = e
	}
	return v.runs[key]
}

// define takes in a pipeline's definition, which is nil if it cannot be read.
func (v *view) define(name string, def *registry.Definition, seq uint64) {
	p := v.pipeline(name)
	if p.def, p.defSeq = def, seq; def != nil {
		def.Freeze()
	}
	for _, key := range p.keys {
		if v.runs[key].def = nil; def != nil {
			v.runs[key].def = def.For(key)
		}
	}
	if def != nil {
		for _, key := range def.Keys() {
			v.entry(key)
		}
	}
}

func (v *view) announce() {
	close(v.next)
	v.next = make(chan struct{})
}

const rewatchPause = 100 * time.Millisecond

// watch keeps the view up to date, for as long as the control stream is the one created at that time.
func (h *Host) watch(created int64) error {
	table := h.States.Table
	filters := []string{table.Subject(registry.DefinitionPrefix + "*"), table.Subject(checkpoint.StatePrefix + "*"), table.Subject(leasePrefix + "*")}
	for {
		var feed stream.Feed
		err := h.waits.Retry(h.life, "watch "+table.Stream, func() error {
			info, err := h.Broker.Info(h.life, table.Stream)
			if err == nil && !info.Is(created) {
				return &stream.Halt{Cause: fmt.Sprintf("stream %s was deleted and created again, and the pipelines went with it", table.Stream)}
			}
			if err == nil { // from the start, as a broker that lost its newest messages uses their sequences again
				feed, err = h.Broker.Consume(h.life, table.Stream, filters, 1)
			}
			return err
		})
		if err != nil {
			return err
		}
		for {
			messages, err := feed.Read(h.life)
			if err != nil {
				break
			}
			h.absorb(messages)
		}
		feed.Close()
		if err := stream.Sleep(h.life, rewatchPause); err != nil {
			return err
		}
	}
}

func (h *Host) absorb(messages []stream.Message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := range messages {
		m := &messages[i]
		matters, err := h.note(strings.TrimPrefix(m.Subject, h.States.Table.Subject("")), m)
		if err != nil {
			h.Log.Error("ignoring a record that Wasmark did not write", "subject", m.Subject, "cause", err)
		}
		if matters {
			stream.Signal(h.changed)
		}
		h.view.seq = m.Seq
	}
	h.view.announce()
}

// note reports whether the record may change the placement. It reads records
// of any version, so that in a rolling upgrade all hosts agree on who runs
// what: later formats must keep the fields that placement goes by.
func (h *Host) note(key string, m *stream.Message) (matters bool, err error) {
	if name, ok := strings.CutPrefix(key, registry.DefinitionPrefix); ok {
		def := &registry.Definition{}
		if err = json.Unmarshal(m.Data, def); err != nil || def.Name != name || def.Shards < 0 || def.Shards > limit.Shards {
			def = nil
		}
		h.view.define(name, def, m.Seq)
		return true, err
	}
	if run, ok := strings.CutPrefix(key, checkpoint.StatePrefix); ok {
		var state struct {
			Version           int
			Host              string
			Epoch, Generation uint64
		}
		if err := json.Unmarshal(m.Data, &state); err != nil {
			return false, err
		}
		e := h.view.entry(run)
		matters = e.host != state.Host || e.epoch != state.Epoch
		e.host, e.epoch, e.stored, e.format = state.Host, state.Epoch, state.Generation > 0, state.Version
		return matters, nil
	}
	return h.noteLease(strings.TrimPrefix(key, leasePrefix), m)
}
