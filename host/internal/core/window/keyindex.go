package window

// keyIndex finds the keys of a [ByKey]. Unlike an [index] it can remove them, and unlike a Go map it can be prefetched.
type keyIndex[A any] struct {
	slots []keySlot[A] // open addressing; a power of two, at most three quarters full
	count int
}

type keySlot[A any] struct {
	hash uint32
	key  *keyState[A]
}

const minKeySlots = 8

func (x *keyIndex[A]) mask() uint32 { return uint32(len(x.slots) - 1) }

func (x *keyIndex[A]) find(key []byte, hash uint32) *keyState[A] {
	if x.count == 0 {
		return nil
	}
	for i := hash & x.mask(); x.slots[i].key != nil; i = (i + 1) & x.mask() {
		if s := x.slots[i]; s.hash == hash && s.key.key == string(key) {
			return s.key
		}
	}
	return nil
}

// add adds a key that is not there yet.
func (x *keyIndex[A]) add(k *keyState[A]) {
	x.count++
	if 4*x.count > 3*len(x.slots) {
		x.resize(max(minKeySlots, 2*len(x.slots)))
	}
	x.place(keySlot[A]{k.hash, k})
}

func (x *keyIndex[A]) place(s keySlot[A]) {
	i := s.hash & x.mask()
	for x.slots[i].key != nil {
		i = (i + 1) & x.mask()
	}
	x.slots[i] = s
}

func (x *keyIndex[A]) resize(slots int) {
	old := x.slots
	x.slots = make([]keySlot[A], slots)
	for _, s := range old {
		if s.key != nil {
			x.place(s)
		}
	}
}

// remove removes a key that is there, and moves back those that had to pass its slot.
func (x *keyIndex[A]) remove(k *keyState[A]) {
	mask := x.mask()
	gap := k.hash & mask
	for x.slots[gap].key != k {
		gap = (gap + 1) & mask
	}
	for i := (gap + 1) & mask; x.slots[i].key != nil; i = (i + 1) & mask {
		if (i-x.slots[i].hash)&mask >= (i-gap)&mask {
			x.slots[gap], gap = x.slots[i], i
		}
	}
	x.slots[gap] = keySlot[A]{}
	x.count--
	if 16*x.count < len(x.slots) && len(x.slots) >= 4*minKeySlots {
		x.resize(len(x.slots) / 4)
	}
}
