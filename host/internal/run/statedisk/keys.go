package statedisk

import "hash/maphash"

const (
	// While a filter is being rebuilt, one Get in rebuildEvery adds rebuildRows rows to it.
	rebuildEvery = 64
	rebuildRows  = 4096
)

var seed = maphash.MakeSeed()

func hashOf(key []byte) uint64 { return maphash.Bytes(seed, key) }

// knownKeys tells that a disk does not have a key, far sooner than Pebble can: its filters are one for each table, and lie in
// the block cache.
//
// A filter cannot grow, nor forget a deleted key. So a full one is replaced by one that is built from the disk's rows, a few
// at a time.
type knownKeys struct {
	filter
	rebuildAt int // the number of keys at which the filter is full

	next   filter // has no words unless it is being built
	resume []byte // next has all keys before this one
	gets   int
}

func newKnownKeys() knownKeys {
	return knownKeys{filter: newFilter(0), rebuildAt: minFilterWords * keysPerWord}
}

func (k *knownKeys) note(hash uint64) {
	k.add(hash)
	if k.next.words != nil {
		k.next.add(hash)
	}
}

// rebuildDue counts a Get, and reports whether it should call rebuild.
func (k *knownKeys) rebuildDue() bool {
	k.gets++
	return k.keys > k.rebuildAt && k.gets%rebuildEvery == 0
}

// rebuild takes one step towards a new filter. scan yields the disk's keys in order, starting at from.
func (k *knownKeys) rebuild(scan func(from []byte, yield func(key, _ []byte) bool) error) error {
	if k.next.words == nil {
		k.next, k.resume = newFilter(k.keys), nil
	}
	rows, done := 0, true
	err := scan(k.resume, func(key, _ []byte) bool {
		if rows == rebuildRows {
			k.resume, done = append(k.resume[:0], key...), false
			return false
		}
		rows++
		k.next.add(hashOf(key))
		return true
	})
	if err == nil && done {
		k.next.shrink()
		k.filter, k.next = k.next, filter{}
		// The largest filter may be full from the start. Rebuilding must still cost a fixed amount for each write.
		k.rebuildAt = max(len(k.words)*keysPerWord, 2*k.keys)
	}
	return err
}
