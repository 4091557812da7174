package watermark

// Partition is a part of a source whose event times advance together.
type Partition struct {
	State
	idle bool

	rank       int64 // its key in the heap: a watermark that it had, so never above the present one
	index      int   // its place in the heap
	prev, next *Partition
}

// State is all that must be kept of a partition across a restart.
type State struct {
	Source    int
	Name      string
	Listed    bool // W waits for it from the start, and it is never forgotten
	Seen      bool // it has had an event or a watermark
	Watermark int64
	Latest    int64 // the greatest event time, or punctuation
	Arrival   int64 // the arrival time of its last event or, before its first, the time at which the wait for it began
	Disorder  Histogram
	Groups    []uint16 // in order, the key groups that it has had records of, if the source splits them
}

// byWatermark is a heap of the partitions that are not idle. Watermarks only rise, so a partition may keep an
// old rank until it reaches the top. An event for any other partition therefore does not touch the heap.
type byWatermark []*Partition

func (h byWatermark) Len() int           { return len(h) }
func (h byWatermark) Less(i, j int) bool { return h[i].rank < h[j].rank }

func (h byWatermark) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *byWatermark) Push(x any) {
	p := x.(*Partition)
	p.rank, p.index = p.Watermark, len(*h)
	*h = append(*h, p)
}

func (h *byWatermark) Pop() any {
	last := len(*h) - 1
	p := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return p
}

// byArrival is a list of partitions in order of their last arrival, oldest first.
type byArrival struct{ first, last *Partition }

func (l *byArrival) push(p *Partition) {
	p.prev, p.next = l.last, nil
	if l.last == nil {
		l.first = p
	} else {
		l.last.next = p
	}
	l.last = p
}

func (l *byArrival) remove(p *Partition) {
	if p.prev == nil {
		l.first = p.next
	} else {
		p.prev.next = p.next
	}
	if p.next == nil {
		l.last = p.prev
	} else {
		p.next.prev = p.prev
	}
	p.prev, p.next = nil, nil
}
