package cluster

import "github.com/wasmark/wasmark/host/internal/stored"

// This file follows a change in a pipeline's number of shards. The new shards are placed only once the former ones have handed
// over, and the former ones count as deleted once the new ones have checkpoints of their own. Each step follows from a write to a
// state record, so every host takes it as soon as it reads that write.

// stageOf returns how far a pipeline's last resharding has come.
func (v *view) stageOf(p *pipeline) stored.ReshardingStage {
	if p.def == nil {
		return stored.NotResharding
	}
	return p.def.Stage(func(key string) stored.Handover {
		if u := v.runs[key]; u != nil {
			return u.handover
		}
		return stored.Handover{}
	})
}

// followResharding is called after one of a pipeline's states has changed. It reports whether that has changed the stage.
func (v *view) followResharding(p *pipeline) bool {
	if v.stageOf(p) == p.stage {
		return false
	}
	v.defineUnits(p)
	return true
}

// defineUnits gives each unit of a pipeline its definition, and adds the units that have to run.
func (v *view) defineUnits(p *pipeline) {
	p.stage = v.stageOf(p)
	for _, key := range p.keys {
		v.runs[key].def = p.definitionFor(key)
	}
	if p.def == nil {
		return
	}
	for _, key := range p.def.Keys() {
		v.unit(key)
	}
	if p.stage != stored.NotResharding {
		for _, key := range p.def.FormerKeys() {
			v.unit(key)
		}
	}
}

// definitionFor returns the definition as it applies to a key at this stage, or nil if there is none.
func (p *pipeline) definitionFor(key string) *stored.Definition {
	if p.def == nil {
		return nil
	}
	def := p.def.For(key)
	if def.Successors != nil && p.stage == stored.NotResharding {
		def.Deleted = true // For has made a copy
	}
	return def
}

// awaitsHandover reports whether the unit is a new shard that has nothing to take over yet.
func (u *placementUnit) awaitsHandover() bool {
	return u.of.stage == stored.HandingOver && u.def.Successors == nil && !u.def.Deleted
}

// handedOver reports whether the unit is a former shard whose run only reports its last status. It needs no capacity, or a
// full host could never start the shards that replace it.
func (u *placementUnit) handedOver() bool {
	return u.of.stage == stored.TakingOver && u.def.Successors != nil
}
