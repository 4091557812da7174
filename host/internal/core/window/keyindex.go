package window

// keyIndex finds what a store keeps for a key. Unlike an [index] it can remove keys. Unlike a Go map it takes a hash that another
// goroutine has computed, and can be prefetched.
type keyIndex[K indexed] struct {
	slots []keySlot[K] // open addressing; a power of two, at most three quarters full
	count int
}

// indexed is a pointer to what a store keeps for a key.
type indexed interface {
	comparable
	name() string
}

type keySlot[K indexed] struct {
	hash uint32
	used bool
	key  K
}

const minKeySlots = 8

func (x *keyIndex[K]) mask() uint32 { return uint32(len(x.slots) - 1) }

func (x *keyIndex[K]) find(key []byte, hash uint32) (found K) {
	if x.count == 0 {
		return found
	}
	for i := hash & x.mask(); x.slots[i].used; i = (i + 1) & x.mask() {
		if s := x.slots[i]; s.hash == hash && s.key.name() == string(key) {
			return s.key
		}
	}
	return found
}

// add adds a key that is not there yet.
func (x *keyIndex[K]) add(k K, hash uint32) {
	x.count++
	if 4*x.count > 3*len(x.slots) {
		x.resize(max(minKeySlots, 2*len(x.slots)))
	}
	x.place(keySlot[K]{hash, true, k})
}

func (x *keyIndex[K]) place(s keySlot[K]) {
	i := s.hash & x.mask()
	for x.slots[i].used {
		i = (i + 1) & x.mask()
	}
	x.slots[i] = s
}

func (x *keyIndex[K]) resize(slots int) {
	old := x.slots
	x.slots = make([]keySlot[K], slots)
	for _, s := range old {
		if s.used {
			x.place(s)
		}
	}
}

// remove removes a key that is there, and moves back those that had to pass its slot.
func (x *keyIndex[K]) remove(k K, hash uint32) {
	mask := x.mask()
	gap := hash & mask
	for x.slots[gap].key != k {
		gap = (gap + 1) & mask
	}
	for i := (gap + 1) & mask; x.slots[i].used; i = (i + 1) & mask {
		if (i-x.slots[i].hash)&mask >= (i-gap)&mask {
			x.slots[gap], gap = x.slots[i], i
		}
	}
	x.slots[gap] = keySlot[K]{}
	x.count--
	if 16*x.count < len(x.slots) && len(x.slots) >= 4*minKeySlots {
		x.resize(len(x.slots) / 4)
	}
}
