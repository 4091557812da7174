package watermark

import "strconv"

// Inherit takes in the watermark of an upstream pipeline.
func (t *Tracker) Inherit(source int, watermark int64) {
	s := &t.sources[source]
	if watermark == End || s.ended {
		t.EndSource(source)
		return
	}
	s.seen = true
	t.setUpstreamWatermark(s.whole, watermark)
	t.updateCeiling()
	t.changed()
}

// Reshard notes how often the number of an upstream pipeline's shards has changed, which each of its messages says. After a
// change its former shards have sent all that they will, so the new ones take their place. Each of those starts at the
// pipeline's watermark, because no result that is still to come lies before that.
func (t *Tracker) Reshard(source int, resharding uint64) {
	s := &t.sources[source]
	if resharding <= s.resharding {
		return
	}
	s.resharding = resharding
	for _, p := range s.partitions {
		t.forget(p)
	}
}

// InheritShard records the watermark of one shard of an upstream pipeline. The pipeline's watermark is the least
// of its shards'. The first message says how many shards there are, so those that have sent nothing yet count
// too.
func (t *Tracker) InheritShard(source, shard, shards int, watermark int64) {
	s := &t.sources[source]
	if shards > 1 && !s.ended {
		if len(s.partitions) == 0 {
			for i := range shards {
				state := t.unseenState(source, strconv.Itoa(i), true)
				state.Watermark = s.whole.Watermark
				t.register(t.newPartition(state))
			}
		}
		switch p := s.partitions[strconv.Itoa(shard)]; {
		case p == nil: // it has ended
		case watermark == End:
			t.forget(p)
		default:
			t.setUpstreamWatermark(p, watermark)
		}
		watermark = End
		for _, p := range s.partitions {
			watermark = min(watermark, p.Watermark)
		}
	}
	t.Inherit(source, watermark)
}

// Inherited returns the last watermark that an upstream pipeline, or one of its
// shards, has sent. It is None before the first, and End once the source has ended.
func (t *Tracker) Inherited(source, shard, shards int) int64 {
	s := &t.sources[source]
	if s.ended {
		return End
	}
	if shards <= 1 || len(s.partitions) == 0 {
		return s.whole.Watermark
	}
	if p := s.partitions[strconv.Itoa(shard)]; p != nil {
		return p.Watermark
	}
	return End
}

func (t *Tracker) setUpstreamWatermark(p *Partition, watermark int64) {
	p.Seen, p.Arrival, p.Watermark = true, t.Clock, max(p.Watermark, watermark)
}
