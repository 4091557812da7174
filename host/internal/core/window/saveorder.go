package window

// saveOrder is a ring of the keys that a store has in memory: first those that are saved, and then the rest. A store spills them in
// that order too.
type saveOrder[K any] struct {
	head         saveLink[K]
	firstUnsaved *saveLink[K] // the head if there is none
	round        uint32       // counts the calls of startOver
}

// saveLink is a key's place in a saveOrder.
type saveLink[K any] struct {
	prev, next *saveLink[K]
	owner      *K
	round      uint32 // if it is not the ring's, none of the key's entries is saved
	saved      bool   // nothing has changed since the key was saved
}

func (o *saveOrder[K]) init() { o.head.prev, o.head.next, o.firstUnsaved = &o.head, &o.head, &o.head }

func (o *saveOrder[K]) add(l *saveLink[K], owner *K, saved bool) {
	l.owner, l.round, l.saved = owner, o.round, saved
	o.link(l)
}

// link puts a key at the end of the saved keys, or of the unsaved ones.
func (o *saveOrder[K]) link(l *saveLink[K]) {
	l.next = &o.head
	if l.saved {
		l.next = o.firstUnsaved
	} else if o.firstUnsaved == &o.head {
		o.firstUnsaved = l
	}
	l.prev = l.next.prev
	l.prev.next, l.next.prev = l, l
}

func (o *saveOrder[K]) remove(l *saveLink[K]) {
	if o.firstUnsaved == l {
		o.firstUnsaved = l.next
	}
	l.prev.next, l.next.prev = l.next, l.prev
	l.prev, l.next = nil, nil
}

func (o *saveOrder[K]) markUnsaved(l *saveLink[K]) {
	if l.saved {
		l.saved = false
		o.remove(l)
		o.link(l)
	}
}

// startOver counts every entry as not saved.
func (o *saveOrder[K]) startOver() { o.round, o.firstUnsaved = o.round+1, o.head.next }

// isCurrent reports whether the marks of a key's entries, which say whether each is saved, still hold.
func (o *saveOrder[K]) isCurrent(l *saveLink[K]) bool { return l.round == o.round }

// first returns the first key, or nil.
func (o *saveOrder[K]) first() *K { return o.head.next.owner }

// saveKeys is SaveChanges for a store that keeps its keys in an order. entriesOf returns the entries in a row of the disk, and
// appendUnsaved appends those of a key in memory that are not saved.
func saveKeys[A, K any](
	s *spiller[A], o *saveOrder[K], dst []byte, bytes int, entriesOf func(row []byte) []byte, appendUnsaved func([]byte, *K) []byte,
) (entries []byte, more bool) {
	if !s.flush() {
		return dst, false
	}
	size := len(dst) + max(bytes, 1)
	dst, done := s.saveSpilled(dst, size, entriesOf)
	if !done {
		return dst, true
	}
	for l := o.firstUnsaved; l != &o.head && len(dst) < size; l = o.firstUnsaved {
		dst = appendUnsaved(dst, l.owner)
		l.round, l.saved, o.firstUnsaved = o.round, true, l.next
	}
	return dst, o.firstUnsaved != &o.head
}
