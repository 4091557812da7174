package engine

import (
	"github.com/cespare/xxhash/v2"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/watermark"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// keyGroups decides which events and records are this engine's to handle.
//
// Every record that an engine reads moves its time, so shards that read the same records have the same watermark and give the same
// ordinals. But an event is added only by the shard that owns its key group. A record belongs to one group too, and only the owner
// of that counts and reports it.
//
// After a resharding, some groups may have come from a shard that had read further. Their records are passed over in the same
// way until this engine has caught up.
type keyGroups struct {
	count    int
	owned    spec.GroupRange
	bySource bool

	ordinal uint64 // of the latest event, whichever group it was in

	ahead      []groupProgress // by key group, or nil
	catchingUp bool            // records that a former shard had handled may still come
	caughtUpAt int64           // none of those arrived after this time
	announce   bool            // the engine has yet to send its first watermark message since a resharding
}

// groupProgress is how far a key group had come in a former shard.
type groupProgress struct {
	horizon   window.Horizon
	ordinal   uint64
	positions []uint64 // for each source, the records up to here had been handled
}

var noHorizon = window.Horizon{Fired: watermark.None, Expired: watermark.None}

func newKeyGroups(p *spec.Pipeline, o Options) keyGroups {
	return keyGroups{count: p.Groups(), owned: p.GroupsOf(o.Shard, o.Shards), bySource: p.SplitBySource()}
}

// ofKey returns the key group that the host gives a key. Checkpoints hold it, so the hash must never change.
func (g *keyGroups) ofKey(key []byte) uint16 {
	hash := xxhash.Sum64(key)
	if g.count == spec.DefaultKeyGroups {
		return uint16(hash % spec.DefaultKeyGroups) // a constant needs no division
	}
	return uint16(hash % uint64(g.count))
}

// MayHoldKey returns a function that reports whether a key group of a pipeline can hold a key.
func MayHoldKey(p *spec.Pipeline, key string) func(group uint16) bool {
	g := newKeyGroups(p, Options{})
	own := g.ofKey([]byte(key))
	return func(group uint16) bool { return g.bySource || group == own }
}

// ofOldEntry returns the key group of an entry that was stored without one. A shard of that time owned one group.
func (g *keyGroups) ofOldEntry(key []byte) uint16 {
	if g.bySource {
		return uint16(g.owned.First)
	}
	return g.ofKey(key)
}

// groupOfSubject returns the key group that a record's subject names. A record from a file may name none.
func (e *Engine) groupOfSubject(b *Batch, en *batchEntry) uint16 {
	owned := e.groups.owned
	if owned.Len() > 1 {
		if group, ok := e.sources[en.input].GroupOf(b.record(en).Subject); ok && owned.Has(group) {
			return uint16(group)
		}
	}
	return uint16(owned.First)
}

// groupOfUnused returns the key group of a record that adds no event. If the host splits the keys, that is the group of its
// first event or, without one, follows from its position.
func (e *Engine) groupOfUnused(b *Batch, en *batchEntry) uint16 {
	if e.groups.bySource {
		return e.groupOfSubject(b, en)
	}
	for key := range b.eventsOf(en) {
		return e.groups.ofKey(key)
	}
	return uint16(en.position % uint64(e.groups.count))
}

// handlesAll reports whether every event and record is this engine's.
func (g *keyGroups) handlesAll() bool { return g.owned.Len() == g.count && !g.catchingUp }

// handles reports whether a record of a key group, or one of its events, is this engine's.
func (g *keyGroups) handles(group uint16, en *batchEntry) bool {
	if !g.owned.Has(int(group)) {
		return false
	}
	return !g.catchingUp || en.redriven || en.position > g.ahead[group].positions[en.input]
}

// nextOrdinal returns the ordinal of an event that is added to a key group.
func (g *keyGroups) nextOrdinal(group uint16) uint64 {
	if g.catchingUp {
		g.ordinal = max(g.ordinal, g.ahead[group].ordinal)
	}
	g.ordinal++
	return g.ordinal
}

// followClock ends the catching up once the clock has passed that of every former shard. The positions are then forgotten,
// because a stream that has gone back uses them for other records.
func (g *keyGroups) followClock(clock int64) {
	if !g.catchingUp || clock <= g.caughtUpAt {
		return
	}
	g.catchingUp = false
	for _, p := range g.ahead {
		g.ordinal = max(g.ordinal, p.ordinal)
	}
}

// horizons returns what the store needs to know of the groups that are ahead.
func (g *keyGroups) horizons() (horizons []window.Horizon) {
	for _, p := range g.ahead {
		horizons = append(horizons, p.horizon)
	}
	return horizons
}

// resetAhead gives every key group a progress that is ahead of nothing.
func (g *keyGroups) resetAhead(sources int) {
	g.ahead = make([]groupProgress, g.count)
	for i := range g.ahead {
		g.ahead[i] = groupProgress{horizon: noHorizon, positions: make([]uint64, sources)}
	}
}

// saveGroups writes the part of a snapshot that shards need. It includes what the tracker keeps for them.
func (e *Engine) saveGroups(w *encoder, t *watermark.Saved) {
	g := &e.groups
	ahead := g.catchingUp
	for _, p := range g.ahead {
		ahead = ahead || p.horizon.Fired > e.horizon.Fired || p.horizon.Expired > e.horizon.Expired
	}
	w.uint(g.ordinal)
	w.flags(ahead, g.catchingUp, g.announce, t.Held)
	if ahead {
		w.ints(g.caughtUpAt)
		for _, p := range g.ahead[g.owned.First:g.owned.End] {
			w.ints(p.horizon.Fired, p.horizon.Expired)
			w.uint(p.ordinal)
			for _, position := range p.positions {
				w.uint(position)
			}
		}
	}
	if t.Held {
		w.ints(t.HeldUntil)
	}
	for _, s := range t.Sources {
		w.uint(s.Resharding)
	}
	for _, p := range t.Partitions {
		w.uint(uint64(len(p.Groups)))
		for _, group := range p.Groups {
			w.uint(uint64(group))
		}
	}
}

func (e *Engine) loadGroups(r *decoder, t *watermark.Saved) {
	g := &e.groups
	var ahead bool
	g.ordinal = r.uint()
	r.flags(&ahead, &g.catchingUp, &g.announce, &t.Held)
	if g.catchingUp && !ahead {
		r.fail(errGarbled)
	}
	if ahead {
		r.ints(&g.caughtUpAt)
		g.resetAhead(len(e.sources))
		for group := g.owned.First; group < g.owned.End; group++ {
			p := &g.ahead[group]
			r.ints(&p.horizon.Fired, &p.horizon.Expired)
			if e.final {
				p.horizon.Fired = p.horizon.Expired // as for the engine's own horizon
			}
			p.ordinal = r.uint()
			for i := range p.positions {
				p.positions[i] = r.uint()
			}
		}
	}
	if t.Held {
		r.ints(&t.HeldUntil)
	}
	for i := range t.Sources {
		t.Sources[i].Resharding = r.uint()
	}
	for _, p := range t.Partitions {
		for range r.count() {
			p.Groups = append(p.Groups, uint16(r.uint()))
		}
	}
}
