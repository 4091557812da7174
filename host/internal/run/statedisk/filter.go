package statedisk

import "math/bits"

const (
	// A word of a filter takes this many keys before more than one absent key in fifty passes it.
	keysPerWord = 6
	// A filter takes from 8 KiB to 32 MiB.
	minFilterWords, maxFilterWords = 1 << 10, 4 << 20
)

// filter is a Bloom filter of the hashes of keys. All the bits of a key are in one word, so a lookup costs one cache miss.
// The number of words is a power of two.
type filter struct {
	words []uint64
	keys  int // how many were added, counting repeats
}

// wordsFor returns the size of a filter that has room for at least three times that many keys, if a filter can.
func wordsFor(keys int) int {
	return min(max(1<<bits.Len(uint(3*keys/keysPerWord)), minFilterWords), maxFilterWords)
}

func newFilter(keys int) filter { return filter{words: make([]uint64, wordsFor(keys))} }

func (f *filter) locate(hash uint64) (word *uint64, mask uint64) {
	mask = 1<<(hash>>58) | 1<<(hash>>52&63) | 1<<(hash>>46&63) | 1<<(hash>>40&63) | 1<<(hash>>34&63)
	return &f.words[hash&uint64(len(f.words)-1)], mask
}

func (f *filter) add(hash uint64) {
	word, mask := f.locate(hash)
	*word |= mask
	f.keys++
}

func (f *filter) mayHave(hash uint64) bool {
	word, mask := f.locate(hash)
	return *word&mask == mask
}

func (f *filter) clear() {
	clear(f.words)
	f.keys = 0
}

// shrink makes a filter that was built for more keys than it got as small as a new one for those keys.
func (f *filter) shrink() {
	size := wordsFor(f.keys)
	if size >= len(f.words) {
		return
	}
	words := make([]uint64, size)
	for i, word := range f.words {
		words[i&(size-1)] |= word
	}
	f.words = words
}
