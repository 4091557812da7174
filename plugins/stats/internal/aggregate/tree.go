package aggregate

import (
	"bytes"
	"slices"

	"github.com/wasmark/wasmark/abi"
)

// tree is the set of a [Held], as a B-tree. Each leaf is a piece of the stored run, so the tree takes little more memory than the
// run, and storing it only copies the leaves. Each node knows the sum of its counts, by which a percentile finds its place.
//
// A B-tree from a library would have an object for each key, and no such sums.
type tree struct {
	counted    bool
	storesKeys bool // store writes the keys, and not an empty set

	root        node
	keys, bytes int    // of the whole run
	entry       []byte // scratch
}

// node is a leaf if it has no children.
type node struct {
	run      []byte
	children []*node
	least    []byte // it takes the keys from this one on, and if it is a first child, also those before
	total    uint64 // the sum of the counts in it
}

// A node is split when it passes these sizes.
const leafBytes, maxChildren = 256, 32

// load fills an empty tree from a stored run. An empty run changes nothing.
func (t *tree) load(run []byte) {
	var level []*node
	for c := (cursor{rest: run}); ; {
		leaf, start := &node{}, c.rest
		for len(start)-len(c.rest) < leafBytes*3/4 && c.advance(t.counted) {
			leaf.total += c.count
			t.keys++
		}
		if len(start) == len(c.rest) {
			break
		}
		leaf.run = append(make([]byte, 0, leafBytes), start[:len(start)-len(c.rest)]...)
		leaf.least = t.firstKey(leaf.run)
		t.bytes += len(leaf.run)
		level = append(level, leaf)
	}
	for len(level) > 1 {
		var parents []*node
		for children := range slices.Chunk(level, maxChildren*3/4) {
			parents = append(parents, parentOf(children))
		}
		level = parents
	}
	if len(level) == 1 {
		t.root = *level[0]
	}
}

// firstKey returns a copy of the first key of a run.
func (t *tree) firstKey(run []byte) []byte {
	c := cursor{rest: run}
	c.advance(t.counted)
	return bytes.Clone(c.key)
}

func parentOf(children []*node) *node {
	parent := &node{children: slices.Clone(children), least: children[0].least}
	for _, child := range children {
		parent.total += child.total
	}
	return parent
}

// insert adds a key, or counts it once more.
func (t *tree) insert(key []byte) {
	if second := t.insertInto(&t.root, key); second != nil {
		t.root = *parentOf([]*node{new(t.root), second})
	}
}

// insertInto returns the second half of n if that has been split off.
func (t *tree) insertInto(n *node, key []byte) (second *node) {
	if t.counted {
		n.total++
	}
	if n.children == nil {
		return t.insertIntoLeaf(n, key)
	}
	i, found := slices.BinarySearchFunc(n.children[1:], key, func(child *node, key []byte) int { return bytes.Compare(child.least, key) })
	if found {
		i++
	}
	if split := t.insertInto(n.children[i], key); split != nil {
		n.children = slices.Insert(n.children, i+1, split)
	}
	if len(n.children) <= maxChildren {
		return nil
	}
	second = parentOf(n.children[maxChildren/2:])
	n.children, n.total = n.children[:maxChildren/2], n.total-second.total
	return second
}

func (t *tree) insertIntoLeaf(n *node, key []byte) (second *node) {
	c, from, order := cursor{rest: n.run}, 0, -1
	for order < 0 && c.advance(t.counted) {
		order = bytes.Compare(c.key, key)
		if order < 0 {
			from = len(n.run) - len(c.rest)
		}
	}
	to, count := from, uint64(1)
	switch {
	case order != 0:
		t.keys++
	case !t.counted:
		return nil
	default:
		to, count = len(n.run)-len(c.rest), c.count+1
	}
	t.entry = appendEntry(t.entry[:0], key, count, t.counted)
	t.bytes += len(t.entry) - (to - from)
	n.run = slices.Replace(n.run, from, to, t.entry...)
	if len(n.run)+len(t.entry) <= leafBytes { // split early, so that the next entry is likely to fit the leaf's capacity
		return nil
	}
	return t.splitLeaf(n)
}

// splitLeaf returns the second half of a leaf, or nil if its last entry takes more than that.
func (t *tree) splitLeaf(n *node) *node {
	c, total := cursor{rest: n.run}, uint64(0)
	for 2*len(c.rest) > len(n.run) && c.advance(t.counted) {
		total += c.count
	}
	if len(c.rest) == 0 {
		return nil
	}
	second := &node{run: append(make([]byte, 0, leafBytes), c.rest...), least: t.firstKey(c.rest), total: n.total - total}
	n.run, n.total = n.run[:len(n.run)-len(c.rest)], total
	return second
}

// keyAt returns the key at a place, counted from 0, among the counted keys. Past the end it is the last.
func (t *tree) keyAt(place int64) []byte {
	n := &t.root
	for n.children != nil {
		i := 0
		for ; i < len(n.children)-1 && place >= int64(n.children[i].total); i++ {
			place -= int64(n.children[i].total)
		}
		n = n.children[i]
	}
	c := cursor{rest: n.run}
	for c.advance(t.counted) && place >= int64(c.count) {
		place -= int64(c.count)
	}
	return c.key
}

// store appends a set, which is empty unless storesKeys is set.
func (t *tree) store(dst []byte) []byte {
	dst, mark := abi.Begin(le.AppendUint32(append(dst, tagState), uint32(t.keys)))
	if t.storesKeys {
		dst = t.root.appendRun(dst)
	}
	return abi.End(dst, mark)
}

func (n *node) appendRun(dst []byte) []byte {
	for _, child := range n.children {
		dst = child.appendRun(dst)
	}
	return append(dst, n.run...)
}
