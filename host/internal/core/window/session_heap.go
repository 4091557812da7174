package window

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
		h.settle(0, *first)
	}
	return nil
}

// due reports whether the session at the top ends by t.
func (h *byEnd[A]) due(t int64) bool {
	return len(*h) > 0 && (*h)[0].end <= t && h.top().End <= t
}

func (h *byEnd[A]) push(w *session[A]) {
	*h = append(*h, timed[session[A]]{})
	h.settle(len(*h)-1, timed[session[A]]{w.End, w})
}

func (h *byEnd[A]) pop() *session[A] {
	w := (*h)[0].value
	h.remove(w)
	return w
}

func (h *byEnd[A]) remove(w *session[A]) {
	n := len(*h) - 1
	last := (*h)[n]
	(*h)[n].value, *h = nil, (*h)[:n]
	if int(w.index) < n {
		h.settle(int(w.index), last)
	}
}

// settle puts an entry into the free place i, or as far above or below it as the order needs.
func (h byEnd[A]) settle(i int, entry timed[session[A]]) {
	for ; i > 0 && entry.end < h[(i-1)/2].end; i = (i - 1) / 2 {
		h.put(i, h[(i-1)/2])
	}
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].end < h[child].end {
			child++
		}
		if entry.end <= h[child].end {
			break
		}
		h.put(i, h[child])
	}
	h.put(i, entry)
}

func (h byEnd[A]) put(i int, entry timed[session[A]]) { h[i], entry.value.index = entry, int32(i) }
