package scheduler

// runQueue is a heap of the shares that have waiting calls, with the least virtual time first.
type runQueue []*Share

func (q *runQueue) Len() int { return len(*q) }

func (q *runQueue) Less(i, j int) bool {
	a, b := (*q)[i], (*q)[j]
	return a.virtual < b.virtual || a.virtual == b.virtual && a.ticket < b.ticket
}

func (q *runQueue) Swap(i, j int) {
	s := *q
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (q *runQueue) Push(x any) {
	a := x.(*Share)
	a.index = len(*q)
	*q = append(*q, a)
}

func (q *runQueue) Pop() any {
	last := len(*q) - 1
	a := (*q)[last]
	(*q)[last], *q = nil, (*q)[:last]
	return a
}

// firstExcept returns the first share other than a, or nil.
func (q *runQueue) firstExcept(a *Share) *Share {
	switch {
	case len(*q) > 0 && (*q)[0] != a:
		return (*q)[0]
	case len(*q) > 2 && q.Less(2, 1):
		return (*q)[2]
	case len(*q) > 1:
		return (*q)[1]
	}
	return nil
}
