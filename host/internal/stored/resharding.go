package stored

// ReshardingStage says how far a change in the number of shards has come. It follows from the state records alone.
type ReshardingStage int

// The stages of a resharding. It passes through the last two in order, and ends in the first.
const (
	// NotResharding means that each shard has a checkpoint of its own, or needs no other's. The former shards can be erased.
	NotResharding ReshardingStage = iota
	// HandingOver means that some former shard has yet to store its last checkpoint.
	HandingOver
	// TakingOver means that some new shard has yet to copy its key groups from those checkpoints.
	TakingOver
)

// Handover is what a resharding needs to know of a [State].
type Handover struct {
	Generation uint64 // of its checkpoints
	HandedOver uint64 // see [State]
}

// Handover returns the fields that a resharding needs.
func (s State) Handover() Handover {
	return Handover{Generation: s.Generation, HandedOver: s.HandedOver}
}

// Stage returns how far the last resharding has come, given what each key's state record says.
func (d *Definition) Stage(of func(key string) Handover) ReshardingStage {
	if d.Reshardings == 0 {
		return NotResharding
	}
	begun, keys := 0, d.Keys()
	for _, key := range keys {
		if of(key).Generation == d.Generation {
			begun++
		}
	}
	if begun == len(keys) {
		return NotResharding
	}
	for _, key := range d.FormerKeys() {
		if begun == 0 && of(key).HandedOver != d.Generation {
			return HandingOver
		}
	}
	return TakingOver
}
