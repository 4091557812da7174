// Package watermark tracks how far event time has come. It keeps a watermark for each partition, combines them
// into the pipeline's watermark, and applies the rules that run on the arrival clock. It knows nothing of
// windows.
//
// The pipeline's watermark is called W. All times are nanoseconds since 1970.
package watermark

import (
	"container/heap"
	"slices"
)

// Config holds a pipeline's rules. Durations are nanoseconds, and zero turns an option off.
type Config struct {
	Upstream    []bool   // for each source, whether it is a pipeline that hands over its own watermark
	Partitioned bool     // if not, each source has one partition, named ""
	Listed      []string // the partitions of each source that W waits for, even before their first event

	Lag          int64
	Punctuated   bool
	Adaptive     bool
	Completeness float64
	MaxLag       int64

	IdleTimeout, Silence, MaxWait, Interval int64

	// StartBy is an arrival time at which MaxWait takes effect even if nothing has arrived.
	StartBy int64
}

// Tracker computes W.
//
// W and each partition's watermark never fall. Every partition of a stream that has not ended is either idle or
// in the heap of active partitions. With an idle timeout, it is also in activeByArrival or idleByArrival. The
// exception is an idle partition that the pipeline lists, because that is never forgotten.
//
// Upstream pipelines are not in the heap. The least of their watermarks is a ceiling that W never passes.
type Tracker struct {
	Times
	config   Config
	quantile quantile

	sources []source
	ceiling int64 // the least watermark of an upstream pipeline
	open    int   // sources that have not ended

	active                         byWatermark
	activeByArrival, idleByArrival byArrival
	count                          int
	nameBytes                      int64
}

// Times is what a tracker knows besides its sources and partitions. Only the tracker changes it.
type Times struct {
	W          int64
	Clock      int64 // the arrival clock
	Started    bool  // something has arrived; until then the clock moves nothing
	Moved      int64 // the clock when the partitions last raised W
	LastRecord int64 // the clock at the last record
	Greatest   int64 // the greatest watermark that any partition has had

	// If Held is set, W does not move until the clock has passed HeldUntil. See [Combine].
	Held      bool
	HeldUntil int64
}

type source struct {
	ended, seen bool
	resharding  uint64                // for an upstream pipeline, how often its number of shards has changed
	partitions  map[string]*Partition // for an upstream pipeline, its shards that have not ended
	// whole is the one partition that stands for the entire source. It is set for an upstream pipeline, for a stream
	// that is not partitioned, and for a stream that has no partition yet.
	whole *Partition
}

// New returns a tracker that has seen nothing.
func New(c Config) *Tracker {
	t := newEmpty(c, Times{W: None, Clock: None, Moved: None, LastRecord: None, Greatest: None})
	t.addExpected()
	return t
}

func newEmpty(c Config, times Times) *Tracker {
	if !slices.Contains(c.Upstream, false) {
		c.IdleTimeout, c.Silence, c.MaxWait, c.Interval = 0, 0, 0, 0
	}
	if c.MaxWait == 0 {
		c.StartBy = 0
	}
	if !c.Partitioned {
		c.Listed = nil
	}
	t := &Tracker{Times: times, config: c, quantile: newQuantile(c.Completeness), sources: make([]source, len(c.Upstream))}
	for i := range t.sources {
		t.sources[i].partitions = map[string]*Partition{}
	}
	return t
}

// addExpected adds the partitions that are waited for and are not there yet.
func (t *Tracker) addExpected() {
	for i := range t.sources {
		s := &t.sources[i]
		if s.ended {
			continue
		}
		if s.whole == nil && t.needsWhole(i) {
			s.whole = t.newPartition(t.unseenState(i, "", true))
		}
		for _, name := range t.config.Listed {
			if !t.config.Upstream[i] && s.partitions[name] == nil {
				t.register(t.newPartition(t.unseenState(i, name, true)))
			}
		}
	}
	t.updateCeiling()
}

func (t *Tracker) needsWhole(i int) bool {
	return t.config.Upstream[i] || !t.config.Partitioned || len(t.config.Listed) == 0 && !t.sources[i].seen
}

func (t *Tracker) unseenState(source int, name string, listed bool) State {
	return State{Source: source, Name: name, Listed: listed, Watermark: None, Latest: None, Arrival: t.Clock}
}

// newPartition makes a partition and, unless its source is a pipeline, adds it to the heap.
func (t *Tracker) newPartition(s State) *Partition {
	p := &Partition{State: s}
	if !t.config.Upstream[s.Source] {
		t.attach(p)
	}
	return p
}

func (t *Tracker) attach(p *Partition) {
	p.idle = false
	heap.Push(&t.active, p)
	if t.config.IdleTimeout > 0 {
		t.activeByArrival.push(p)
	}
}

// detach takes a stream's partition out of the heap and the lists.
func (t *Tracker) detach(p *Partition) {
	if !p.idle {
		heap.Remove(&t.active, p.index)
		if t.config.IdleTimeout > 0 {
			t.activeByArrival.remove(p)
		}
	} else if !p.Listed {
		t.idleByArrival.remove(p)
	}
}

func (t *Tracker) register(p *Partition) {
	t.sources[p.Source].partitions[p.Name] = p
	t.count++
	t.nameBytes += int64(len(p.Name))
}

func (t *Tracker) forget(p *Partition) {
	if !t.config.Upstream[p.Source] {
		t.detach(p)
	}
	delete(t.sources[p.Source].partitions, p.Name)
	t.count--
	t.nameBytes -= int64(len(p.Name))
}

// updateCeiling recomputes the ceiling and the number of sources that have not ended.
func (t *Tracker) updateCeiling() {
	t.ceiling, t.open = End, 0
	for i, s := range t.sources {
		if s.ended {
			continue
		}
		t.open++
		if t.config.Upstream[i] {
			t.ceiling = min(t.ceiling, s.whole.Watermark)
		}
	}
}

// Len returns the number of named partitions.
func (t *Tracker) Len() int { return t.count }

// Bytes estimates the memory that the partitions take.
func (t *Tracker) Bytes() int64 {
	each := int64(190)
	if t.config.Adaptive {
		each += 4 * int64(bucket(uint64(max(t.config.MaxLag, 1))))
	}
	return int64(t.count)*each + t.nameBytes
}

// Follows reports whether a source's events move its watermark. Those of an
// upstream pipeline or of a source that has ended do not.
func (t *Tracker) Follows(source int) bool {
	return !t.config.Upstream[source] && !t.sources[source].ended
}

// Find returns a partition of a source that the tracker follows, or nil if it is not known.
func (t *Tracker) Find(source int, name []byte) *Partition {
	if !t.config.Partitioned {
		return t.sources[source].whole
	}
	return t.sources[source].partitions[string(name)]
}

// Join is like Find, but adds a partition that is not known.
func (t *Tracker) Join(source int, name []byte) *Partition {
	if p := t.Find(source, name); p != nil {
		return p
	}
	if s := &t.sources[source]; s.whole != nil {
		t.detach(s.whole)
		s.whole = nil
	}
	p := t.newPartition(t.unseenState(source, string(name), false))
	t.register(p)
	return p
}

// Observe records an event time. If typical is false, as for a redriven record, the time does not affect an
// adaptive lag.
func (t *Tracker) Observe(p *Partition, time int64, typical bool) {
	joined, before := t.markSeen(p), p.Watermark
	if !t.config.Punctuated {
		if t.config.Adaptive && typical {
			delay := min(uint64(max(p.Latest, time)-time), uint64(t.config.MaxLag))
			p.Disorder.add(delay, t.quantile)
		}
		t.raisePartition(p, time)
	}
	if joined || p.Watermark != before {
		t.changed()
	}
}

// Punctuate takes in a watermark that the plugin found in a record.
func (t *Tracker) Punctuate(p *Partition, time int64) {
	t.markSeen(p)
	t.raisePartition(p, time)
	t.changed()
}

// markSeen records an arrival in a partition, and reports whether the partition was new or idle.
func (t *Tracker) markSeen(p *Partition) (joined bool) {
	joined = p.idle || !p.Seen
	if !p.Seen {
		p.Seen, t.sources[p.Source].seen = true, true
	}
	p.Arrival = t.Clock
	if p.idle {
		t.detach(p)
		t.attach(p)
	} else if t.config.IdleTimeout > 0 && t.activeByArrival.last != p {
		t.activeByArrival.remove(p)
		t.activeByArrival.push(p)
	}
	return joined
}

// raisePartition raises a partition's watermark. A shrinking lag takes effect only with
// an event that is in order, so an event behind W never moves W.
func (t *Tracker) raisePartition(p *Partition, time int64) {
	if time >= p.Latest {
		p.Latest = time
		p.Watermark = max(p.Watermark, min(Earlier(time, t.lag(p)), End-1))
		t.Greatest = max(t.Greatest, p.Watermark)
	}
}

func (t *Tracker) lag(p *Partition) int64 {
	if !t.config.Adaptive {
		return t.config.Lag
	}
	return max(t.config.Lag, min(bound(p.Disorder.lagBucket), t.config.MaxLag))
}

// EndSource stops a source from holding W back. After the last one, W is End.
func (t *Tracker) EndSource(source int) {
	t.drop(source)
	t.updateCeiling()
	t.changed()
}

// EndAll ends every source at once.
func (t *Tracker) EndAll() {
	for i := range t.sources {
		t.drop(i)
	}
	t.updateCeiling()
	t.changed()
}

func (t *Tracker) drop(source int) {
	s := &t.sources[source]
	for _, p := range s.partitions {
		t.forget(p)
	}
	if s.whole != nil && !t.config.Upstream[source] {
		t.detach(s.whole)
	}
	s.whole, s.ended = nil, true
}

// changed moves W after a partition or a source has changed, unless W moves only at intervals.
func (t *Tracker) changed() {
	if t.config.Interval == 0 || t.open == 0 {
		t.raise(t.Clock)
	}
}

// raise moves W to what the rules allow at an arrival time.
func (t *Tracker) raise(at int64) {
	if w := t.target(at); w > t.W {
		t.W = w
		if t.merged() >= w {
			t.Moved = at
		}
	}
}

// target returns the W that the rules allow at an arrival time.
func (t *Tracker) target(at int64) int64 {
	if t.open == 0 {
		return End
	}
	if t.Held && at <= t.HeldUntil {
		return t.W
	}
	return min(max(t.merged(), t.floor(at)), t.ceiling, End-1)
}

// merged returns the least watermark among the streams' partitions that are not idle.
func (t *Tracker) merged() int64 {
	if len(t.active) == 0 {
		if t.ceiling < End {
			return End // an upstream pipeline is never idle, and decides alone
		}
		return t.Greatest
	}
	if len(t.active) == 1 {
		return t.active[0].Watermark
	}
	for top := t.active[0]; top.rank != top.Watermark; top = t.active[0] {
		top.rank = top.Watermark
		heap.Fix(&t.active, 0)
	}
	return t.active[0].rank
}
