package engine

import (
	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// evaluator makes the plugin calls that a window store asks for. It postpones and batches them, because one call
// into Wasm costs as much as a dozen events. Every result is the same as if each call had been made at once.
//
// Added values wait in one shared buffer, each linked to the next value of its accumulator. When a merge or a
// firing needs an accumulator, its pending values become an add task.
//
// Tasks are grouped in stages, whose kinds cycle through add, merge and finish. A task goes in the first stage
// of its kind that comes after the last write to what it reads, and after the last use of what it writes. The
// tasks of one stage therefore do not depend on each other, and runTasks sends them in one call, or in a few if
// they are large.
//
// Between calls to the engine there are no tasks, but values may be pending, and accumulators held; see holding.go.
type evaluator struct {
	plugin Plugin
	begin  Begin // may be nil
	out    *outbox
	err    error // the first error; after it nothing is emitted

	splitsMerges bool // FirstRules sent all the parts of a merge at once

	values     []byte              // the frames of the pending values
	links      []valueLink         // one for each of those
	dirty      []placedAccumulator // the accumulators that have had a value since the last addPending
	dirtyBytes int                 // their total size when they became dirty
	waiting    int                 // how many of them still have pending values

	tasks  []task
	stages []stage
	parts  []*accumulator // of merge tasks
	load   int            // the size of the accumulators that tasks read

	call            // the call whose request is being built
	inFlight []call // oldest first; the spare capacity holds buffers for reuse

	failures failures
	holding  holding
	sizes    sizes

	heapBytes  int64 // the memory that the store's accumulators point to
	prefetched byte  // the sum of what prefetch reads, which keeps the compiler from removing those reads
	fired      bool  // a window has fired in this step; the engine clears it
}

// valueLink lies apart from its value's frame, so that following a list of them does not wait for each frame to come from memory.
type valueLink struct {
	end  uint32 // of the frame in evaluator.values
	next uint32 // the accumulator's next value, counted from 1; 0 after its last
}

// task is one item of an add, merge or finish request.
type task struct {
	acc  *accumulator // finish: nil if the outbox has a copy
	at   uint32       // add: the first value; merge: the next part; finish: the place in the outbox
	n    uint32       // merge: the number of parts that are left
	next int32        // in its stage, or -1

	resumed bool // merge: acc holds the parts before at
}

// stage is a linked list of tasks, given by their indexes.
type stage struct{ first, last int32 }

// A stage's number modulo 3 gives its kind.
const (
	finishing = iota
	adding
	merging
)

const (
	// A request ends at the first item that takes it past this size.
	requestBytes = 256 << 10
	// A merge of more than two parts is split where it would pass this size.
	mergeBytes = 8 << 20
	// A request of parallelCallBytes takes the plugin longer than another core takes to wake, so it is worth running
	// there.
	parallelCallBytes, maxInFlight = 24 << 10, 16
	// Pending values are applied once they are larger than their accumulators, within these bounds.
	minPendingBytes, maxPendingBytes = 512 << 10, 256 << 20
	// Queued tasks are run at these sizes. A task adds at most three stages, so stage numbers fit a uint16.
	maxTasks, maxParts, maxLoad = 1024, 16 << 10, 4 << 20
)

func (v *evaluator) Add(into *accumulator, e *window.Event) {
	v.appendPending(into, e)
	if len(v.values) > minPendingBytes && len(v.values) > min(v.dirtyBytes, maxPendingBytes) {
		v.addPending()
	}
}

func (v *evaluator) appendPending(into *accumulator, e *window.Event) {
	v.values = e.Append(v.values)
	v.links = append(v.links, valueLink{end: uint32(len(v.values))})
	at := uint32(len(v.links))
	if into.head != 0 {
		v.links[into.tail-1].next = at
	} else {
		into.head = at
		v.waiting++
		if !into.dirty {
			into.dirty = true
			v.dirty = append(v.dirty, placedAccumulator{into, e.Place})
			v.dirtyBytes += len(into.data())
		}
	}
	into.tail = at
}

// appendValue appends the frame of a pending value, which is counted from 1, and returns the number of the next one.
func (v *evaluator) appendValue(dst []byte, at uint32) (_ []byte, next uint32) {
	link, start := v.links[at-1], uint32(0)
	if at > 1 {
		start = v.links[at-2].end
	}
	return append(dst, v.values[start:link.end]...), link.next
}

// queueAdd turns the pending values of a, which is not held, into an add task.
func (v *evaluator) queueAdd(a *accumulator) {
	if a.head == 0 {
		return
	}
	a.wrote = v.queue(task{acc: a, at: a.head}, adding, a.used)
	a.used, a.head, a.tail = a.wrote, 0, 0
	v.waiting--
}

func (v *evaluator) Merge(into *accumulator, parts []*accumulator) {
	if v.holding.any() {
		v.prepareMerge(into, parts)
	}
	var after uint16
	for _, p := range parts {
		v.queueAdd(p)
		after = max(after, p.wrote)
	}
	s := v.queue(task{acc: into, at: uint32(len(v.parts)), n: uint32(len(parts))}, merging, max(after, into.used))
	for _, p := range parts {
		p.used = max(p.used, s)
		v.load += len(p.data())
	}
	into.wrote, into.used = s, s
	v.parts = append(v.parts, parts...)
	v.runTasksIfFull()
}

func (v *evaluator) Fire(f window.Firing[accumulator]) {
	a := f.Acc
	v.fired = true
	if a.large != nil && len(*a.large) >= minHeldBytes && v.fireHeld(&f) {
		v.runTasksIfFull()
		return
	}
	v.queueAdd(a)
	if a.wrote == 0 && a.large == nil && !a.failed {
		// Copy a small accumulator while it is in the cache. When a million windows fire, it would be gone by the time
		// of the call.
		v.queue(task{at: v.out.reserve(&f, a.data())}, finishing, 0)
	} else {
		a.used = max(a.used, v.queue(task{acc: a, at: v.out.reserve(&f, nil)}, finishing, a.wrote))
		v.load += len(a.data())
	}
	v.runTasksIfFull()
}

func (v *evaluator) Release(a *accumulator) {
	a.released = true
	if a.held() {
		v.forget(v.holding.of[a])
	}
	v.heapBytes -= int64(a.heapBytes())
	if a.failed {
		v.failures.remove(a)
	}
}

// queue puts t in the first stage of its kind after a given one, and returns that stage.
func (v *evaluator) queue(t task, kind, after uint16) uint16 {
	s := after + 1 + (kind+2-after%3)%3
	for len(v.stages) <= int(s) {
		v.stages = append(v.stages, stage{-1, -1})
	}
	i := int32(len(v.tasks))
	t.next = -1
	v.tasks = append(v.tasks, t)
	if st := &v.stages[s]; st.first < 0 {
		*st = stage{i, i}
	} else {
		v.tasks[st.last].next, st.last = i, i
	}
	return s
}

// runTasksIfFull runs the queued tasks if the queue has reached one of its limits.
func (v *evaluator) runTasksIfFull() {
	most := maxTasks
	if v.begin != nil {
		most *= 4 // so that several calls are under way at once
	}
	if len(v.tasks) >= most || len(v.out.queue) >= most || len(v.parts) >= maxParts || v.load >= maxLoad {
		v.runTasks()
	}
}

// applyPending adds every value to its accumulator, after which the data of each is whole.
func (v *evaluator) applyPending() {
	v.addPending()
	if v.holding.valueBytes > 0 {
		v.encodeHeld()
		v.addPending() // the values of those that could not be encoded
	}
}

// addPending adds every pending value to its accumulator, or to the list of values that a held one has.
func (v *evaluator) addPending() {
	for _, a := range v.dirty {
		if a.held() {
			v.addToHeld(a)
		}
		a.dirty = false
		v.queueAdd(a.accumulator)
		v.runTasksIfFull()
	}
	v.runTasks()
	if v.failures.hasNew {
		v.reportFailures()
	}
	if v.sizes.changed {
		v.noteDirtySizes()
	}
	clear(v.dirty)
	v.values, v.links, v.dirty, v.dirtyBytes = v.values[:0], v.links[:0], v.dirty[:0], 0
}

// flush runs all queued tasks and emits all queued outputs.
func (v *evaluator) flush() error {
	// The dirty list keeps expired windows in memory, so empty it when most of it has no pending values.
	if len(v.dirty) > 2*v.waiting {
		v.addPending()
	} else {
		v.runTasks()
	}
	if v.failures.hasNew {
		v.addPending()
	}
	if v.sizes.warning != "" {
		v.out.enqueue(&Output{Kind: Warning, Reason: v.sizes.warning})
		v.sizes.warning = ""
		v.runTasks()
	}
	return v.err
}

// shrink frees the evaluator's buffers. It must directly follow applyPending.
func (v *evaluator) shrink() {
	*v = evaluator{
		plugin: v.plugin, begin: v.begin, out: v.out, err: v.err, splitsMerges: v.splitsMerges, failures: v.failures, heapBytes: v.heapBytes,
		holding: v.holding, sizes: v.sizes,
	}
}

// runTasks runs the queued tasks and emits the queued outputs.
func (v *evaluator) runTasks() {
	v.prefetch()
	for s, st := range v.stages {
		switch s % 3 {
		case adding:
			v.run(abi.OpAdd, st, v.appendAddItem)
		case merging:
			v.run(abi.OpMerge, st, v.appendMergeItem)
		case finishing:
			v.run(abi.OpFinish, st, v.appendFinishItem)
		}
	}
	v.deliver()
	for _, t := range v.tasks {
		if t.acc != nil {
			t.acc.wrote, t.acc.used = 0, 0
			v.failures.hasNew = v.failures.hasNew || v.failures.isNew(t.acc)
		}
	}
	for _, p := range v.parts {
		p.used = 0
	}
	clear(v.tasks)
	clear(v.parts)
	v.tasks, v.parts, v.stages, v.load = v.tasks[:0], v.parts[:0], v.stages[:0], 0
	v.out.reset()
}

// prefetch reads each task's large accumulator in a tight loop, in which the processor waits for many cache misses at once.
// Package window does the same for its cells, but it cannot see what an accumulator points to.
func (v *evaluator) prefetch() {
	for _, t := range v.tasks {
		if t.acc != nil && t.acc.large != nil {
			v.prefetched += (*t.acc.large)[0]
		}
	}
}

func (v *evaluator) deliver() {
	if v.err == nil {
		v.err = v.out.deliver()
	}
}
