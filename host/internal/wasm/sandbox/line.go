package sandbox

// line is a heap of the shares that have calls waiting, the least virtual time first.
type line []*share

func (l *line) Len() int { return len(*l) }

func (l *line) Less(i, j int) bool {
	a, b := (*l)[i], (*l)[j]
	return a.virtual < b.virtual || a.virtual == b.virtual && a.ticket < b.ticket
}

func (l *line) Swap(i, j int) {
	s := *l
	s[i], s[j] = s[j], s[i]
	s[i].place, s[j].place = i, j
}

func (l *line) Push(x any) {
	a := x.(*share)
	a.place = len(*l)
	*l = append(*l, a)
}

func (l *line) Pop() any {
	last := len(*l) - 1
	a := (*l)[last]
	(*l)[last], *l = nil, (*l)[:last]
	return a
}

// firstExcept returns the foremost share other than a, or nil.
func (l *line) firstExcept(a *share) *share {
	switch {
	case len(*l) > 0 && (*l)[0] != a:
		return (*l)[0]
	case len(*l) > 2 && l.Less(2, 1):
		return (*l)[2]
	case len(*l) > 1:
		return (*l)[1]
	}
	return nil
}
