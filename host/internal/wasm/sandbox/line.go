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

// first returns the foremost share that is not passed over, or nil.
func (l *line) first(passOver func(*share) bool) *share { return l.firstFrom(0, passOver) }

func (l *line) firstFrom(place int, passOver func(*share) bool) *share {
	if place >= len(*l) {
		return nil
	}
	if a := (*l)[place]; !passOver(a) {
		return a
	}
	a, b := l.firstFrom(2*place+1, passOver), l.firstFrom(2*place+2, passOver)
	if a == nil || b != nil && l.Less(b.place, a.place) {
		return b
	}
	return a
}
