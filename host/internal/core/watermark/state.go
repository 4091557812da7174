package watermark

import (
	"cmp"
	"errors"
	"slices"
)

// Saved is a tracker's state as plain data.
type Saved struct {
	Times
	Sources    []SavedSource
	Partitions []*State // by source, then name
}

// SavedSource is what is kept of a source.
type SavedSource struct {
	Ended, Seen bool
	Resharding  uint64 // see [Tracker.Reshard]
	Whole       *State // set if the source itself stands in for a partition
}

// partitions yields every partition, in no fixed order.
func (t *Tracker) partitions(yield func(*Partition) bool) {
	for _, s := range t.sources {
		if s.whole != nil && !yield(s.whole) {
			return
		}
		for _, p := range s.partitions {
			if !yield(p) {
				return
			}
		}
	}
}

func byName(a, b *State) int {
	if a.Source != b.Source {
		return a.Source - b.Source
	}
	return cmp.Compare(a.Name, b.Name)
}

// Save returns the tracker's state. It is valid until the tracker next changes.
func (t *Tracker) Save() Saved {
	saved := Saved{Times: t.Times, Sources: make([]SavedSource, len(t.sources)), Partitions: make([]*State, 0, t.count)}
	for i, s := range t.sources {
		saved.Sources[i] = SavedSource{Ended: s.ended, Seen: s.seen, Resharding: s.resharding}
		if s.whole != nil {
			saved.Sources[i].Whole = &s.whole.State
		}
		for _, p := range s.partitions {
			saved.Partitions = append(saved.Partitions, &p.State)
		}
	}
	slices.SortFunc(saved.Partitions, byName)
	return saved
}

var errImpossible = errors.New("its watermarks contradict each other")

// Load returns a tracker that goes on from saved. The rules may have changed, except for the sources and how
// they are partitioned. W stays as it was until Reconsider.
func Load(c Config, saved Saved) (*Tracker, error) {
	if len(saved.Sources) != len(c.Upstream) || saved.Clock == End || saved.LastRecord > saved.Clock && !saved.Held {
		return nil, errImpossible
	}
	t := newEmpty(c, saved.Times)
	states := slices.Clone(saved.Partitions)
	for i, s := range saved.Sources {
		t.sources[i].ended, t.sources[i].seen, t.sources[i].resharding = s.Ended, s.Seen, s.Resharding
		if s.Whole != nil && t.needsWhole(i) {
			states = append(states, s.Whole)
		}
	}
	listed := make(map[string]bool, len(c.Listed))
	for _, name := range c.Listed {
		listed[name] = true
	}
	slices.SortFunc(states, func(a, b *State) int { return cmp.Compare(a.Arrival, b.Arrival) })
	for _, s := range states {
		if s.Source < 0 || s.Source >= len(t.sources) {
			return nil, errImpossible
		}
		if err := t.load(*s, s == saved.Sources[s.Source].Whole, listed[s.Name]); err != nil {
			return nil, err
		}
	}
	t.addExpected()
	if t.Started {
		t.expire()
	}
	return t, nil
}

func (t *Tracker) load(s State, whole, listed bool) error {
	from, upstream := &t.sources[s.Source], t.config.Upstream[s.Source]
	if from.ended || s.Arrival > t.Clock || s.Watermark == End {
		return errImpossible
	}
	if !whole && (!upstream && !t.config.Partitioned || from.partitions[s.Name] != nil) {
		return errImpossible
	}
	s.Listed = whole || upstream || listed
	if !s.Listed && !s.Seen {
		return nil
	}
	s.Disorder.Buckets, s.Groups = slices.Clone(s.Disorder.Buckets), slices.Clone(s.Groups)
	if !t.config.Adaptive {
		s.Disorder = Histogram{}
	}
	if !s.Disorder.resume(t.quantile) {
		return errImpossible
	}
	p := t.newPartition(s)
	if whole {
		from.whole = p
	} else {
		t.register(p)
	}
	if !upstream && !t.config.Adaptive {
		t.raisePartition(p, p.Latest) // the lag may be less than it was
	}
	return nil
}

// Behind reports whether the rules that Load was given allow a greater W at once.
func (t *Tracker) Behind() bool {
	return (t.config.Interval == 0 || t.open == 0) && t.target(t.Clock) > t.W
}

// Reconsider moves W to where the rules that Load was given allow.
func (t *Tracker) Reconsider() { t.changed() }

// Latest returns the greatest event time that can still be inferred from the partitions, or None. It visits
// every partition.
func (t *Tracker) Latest() int64 {
	latest := t.Greatest
	for p := range t.partitions {
		latest = max(latest, p.Latest, p.Watermark)
	}
	return latest
}
