package watermark

import (
	"cmp"
	"slices"
)

// This file divides and joins the trackers of shards that read different records.

// NoteGroup records that the partition has had a record of a key group.
func (p *Partition) NoteGroup(group uint16) {
	if i, found := slices.BinarySearch(p.Groups, group); !found {
		p.Groups = slices.Insert(p.Groups, i, group)
	}
}

// Narrow returns the state without what only the key groups outside first..end have sent, because W would wait for such a
// partition for ever. A partition that has no groups noted is taken to have all of them.
func (s Saved) Narrow(first, end uint16) Saved {
	all := s.Partitions
	s.Partitions = nil
	for _, p := range all {
		own := *p
		own.Groups = slices.DeleteFunc(slices.Clone(p.Groups), func(group uint16) bool { return group < first || group >= end })
		switch {
		case len(p.Groups) == 0 && p.Seen:
			for group := first; group < end; group++ {
				own.Groups = append(own.Groups, group)
			}
		case len(own.Groups) == 0 && !p.Listed:
			continue
		}
		s.Partitions = append(s.Partitions, &own)
	}
	// A source that is left without partitions holds W back until its first event, as in a new shard.
	s.Sources = slices.Clone(s.Sources)
	for i := range s.Sources {
		hasAny := func(list []*State) bool {
			return slices.ContainsFunc(list, func(p *State) bool { return p.Source == i })
		}
		if hasAny(all) && !hasAny(s.Partitions) {
			s.Sources[i].Seen = false
		}
	}
	return s
}

// Combine returns the state of a tracker that reads the records of several others, from the least of their positions. Each
// watermark is the least that any of them has.
//
// W is held until the clock has passed that of the foremost tracker. Otherwise the records that one has already read would
// make those late that another has yet to read.
func Combine(c Config, parts []Saved) Saved {
	if len(parts) == 1 {
		return parts[0]
	}
	all := Saved{Times: parts[0].Times, Sources: make([]SavedSource, len(c.Upstream))}
	all.HeldUntil, all.Greatest, all.LastRecord = None, None, None
	for _, part := range parts {
		all.W, all.Clock, all.Moved = min(all.W, part.W), min(all.Clock, part.Clock), min(all.Moved, part.Moved)
		all.Started = all.Started || part.Started
		all.HeldUntil = max(all.HeldUntil, part.Clock)
		if part.Held {
			all.HeldUntil = max(all.HeldUntil, part.HeldUntil)
		}
		// Silence moves W on from these two, so they must come from one tracker: the one whose watermark is kept.
		if part.Greatest != None && (all.Greatest == None || c.Partitioned == (part.Greatest > all.Greatest)) {
			all.Greatest, all.LastRecord = part.Greatest, part.LastRecord
		}
	}
	all.Held = all.Started
	var partitions []*State
	for i := range all.Sources {
		s := &all.Sources[i]
		s.Ended = true
		for _, part := range parts {
			own := part.Sources[i]
			s.Ended, s.Seen = s.Ended && own.Ended, s.Seen || own.Seen && !own.Ended
			if own.Whole != nil {
				s.Whole = combinePartition(s.Whole, own.Whole, all.Clock)
			}
		}
	}
	for _, part := range parts {
		partitions = append(partitions, part.Partitions...)
	}
	slices.SortStableFunc(partitions, byName)
	for _, p := range partitions {
		if last := len(all.Partitions) - 1; last >= 0 && byName(all.Partitions[last], p) == 0 {
			all.Partitions[last] = combinePartition(all.Partitions[last], p, all.Clock)
		} else {
			all.Partitions = append(all.Partitions, combinePartition(nil, p, all.Clock))
		}
	}
	return all
}

// combinePartition returns a copy of whichever of two states of a partition is behind, unless that has had no event.
// The first may be nil.
func combinePartition(a, b *State, clock int64) *State {
	a = cmp.Or(a, b)
	if !a.Seen || b.Seen && b.Watermark < a.Watermark {
		a, b = b, a
	}
	both := *a
	both.Arrival = min(max(a.Arrival, b.Arrival), clock)
	both.Groups = slices.Compact(slices.Sorted(slices.Values(slices.Concat(a.Groups, b.Groups))))
	return &both
}
