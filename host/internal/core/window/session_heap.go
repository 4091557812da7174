package window

import "container/heap"

// byEnd is a heap of sessions, ordered by end. A session's end only grows, so its heap entry may keep an old end
// until it reaches the top. Most events therefore do not touch the heap.
type byEnd[A any] []timed[session[A]]

// top returns the session that ends first, or nil.
func (h *byEnd[A]) top() *session[A] {
	for len(*h) > 0 {
		first := &(*h)[0]
		if first.end == first.value.End {
			return first.value
		}
		first.end = first.value.End
		heap.Fix(h, 0)
	}
	return nil
}

// due reports whether the session at the top ends by t.
func (h *byEnd[A]) due(t int64) bool {
	return len(*h) > 0 && (*h)[0].end <= t && h.top().End <= t
}

func (h *byEnd[A]) Len() int           { return len(*h) }
func (h *byEnd[A]) Less(i, j int) bool { return (*h)[i].end < (*h)[j].end }

func (h *byEnd[A]) Swap(i, j int) {
	a, b := &(*h)[i], &(*h)[j]
	*a, *b = *b, *a
	a.value.index, b.value.index = int32(i), int32(j)
}

func (h *byEnd[A]) Push(x any) {
	w := x.(*session[A])
	w.index = int32(len(*h))
	*h = append(*h, timed[session[A]]{w.End, w})
}

func (h *byEnd[A]) Pop() any {
	n := len(*h) - 1
	defer func() { (*h)[n].value, *h = nil, (*h)[:n] }()
	return (*h)[n].value
}
