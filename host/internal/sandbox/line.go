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

// first returns the share at the front, leaving one out, or nil.
func (l *line) first(except *share) *share {
	switch s := *l; {
	case len(s) > 0 && s[0] != except:
		return s[0]
	case len(s) > 2 && l.Less(2, 1):
		return s[2]
	case len(s) > 1:
		return s[1]
	}
	return nil
}
