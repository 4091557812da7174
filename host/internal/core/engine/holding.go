package engine

import (
	"container/list"
	"fmt"
	"sync/atomic"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// holding has the plugin keep large accumulators decoded. Otherwise each early or late result would decode and encode all of
// its accumulator. Without such results nothing is held, because values then wait until they outgrow their accumulators.
//
// A held accumulator is its data plus the values added since, so the plugin may lose its copy at any moment. Only an answer is
// taken from that copy, never a failure. After a failure the values become pending again, and add and finish decide.
//
// Calls for held accumulators are made at once and not as tasks. No task writes a held accumulator, but a merge may read its data.
type holding struct {
	of     map[*accumulator]*heldAccumulator
	recent *list.List // of *heldAccumulator, the last used first

	bytes      int // the size of their data
	valueBytes int // and of their values

	// The data may take room less penalty. A failure raises the penalty, and it falls with each accumulator that is refused.
	// So a plugin that cannot hold them is seldom asked.
	room, penalty int
	refusedBytes  int64 // the total size of the accumulators that have been refused

	drops []byte // the items that go before the next one
}

type heldAccumulator struct {
	placedAccumulator // the place is set once the accumulator has left the dirty list with values

	number  uint64 // 0 while the plugin does not have it
	values  []byte // a list of those that its data lacks
	sent    int    // how many bytes of that the plugin has added
	usedAt  int64  // what refusedBytes was
	element *list.Element
}

const (
	// A smaller accumulator costs little more to decode than a call of its own does.
	minHeldBytes = 8 << 10
	// Held accumulators may take limits.memory divided by this, because they are several times larger when they are decoded.
	heldShare = 8
	// A refused accumulator lowers the penalty by its size divided by this.
	penaltyDecay = 256
	// An accumulator is out of use once this many times the room has been refused without a use of it.
	unusedRooms = 4
)

// lastHeldNumber is shared by all engines, because several may use one plugin.
var lastHeldNumber atomic.Uint64

func (g *holding) any() bool { return len(g.of) > 0 }

// outgrown reports whether it is time to encode. That costs no more for each value at one size than at another. It also shows
// that the plugin can encode the accumulator, before that has grown far; see hold.go in package sandbox.
func (h *heldAccumulator) outgrown() bool { return 2*len(h.values) > len(h.data()) }

// fireHeld answers a firing from a held accumulator. If it reports false, the accumulator is not held.
func (v *evaluator) fireHeld(f *window.Firing[accumulator]) bool {
	h := v.holding.of[f.Acc]
	if h == nil && f.Timing != abi.OnTime {
		h = v.hold(f.Acc)
	}
	if h == nil {
		return false
	}
	v.takePending(h)
	if (h.number == 0 || h.outgrown()) && !v.encode(h) {
		return false
	}
	w := abi.Window{Start: f.Start, End: f.End, Timing: f.Timing, Final: f.Final, Key: []byte(f.Key)}
	reply := v.callHeld(h, abi.StepFinish, w.Append(nil))
	if reply.Status == abi.StatusNotHeld {
		if !v.encode(h) {
			return false
		}
		reply = v.callHeld(h, abi.StepFinish, w.Append(nil))
	}
	if reply.Status != abi.StatusOK && reply.Status != abi.StatusNone {
		v.giveUp(h)
		return false
	}
	at := v.out.reserve(f, nil)
	v.out.answer(&v.out.queue[at], &reply)
	v.load += len(reply.Body)
	v.sizes.note(f.Key, f.Span, len(h.data()))
	return true
}

// hold starts to hold an accumulator, if there is room. To make room it stops holding those that are out of use or much smaller.
func (v *evaluator) hold(a *accumulator) *heldAccumulator {
	if a.wrote != 0 || a.head == 0 {
		return nil // a task is about to replace its data, or it is not taking values
	}
	g, size := &v.holding, len(a.data())
	room := g.room - g.penalty
	for g.bytes+size > room && size <= room {
		oldest := g.recent.Back().Value.(*heldAccumulator)
		if g.refusedBytes-oldest.usedAt < unusedRooms*int64(g.room) && 2*len(oldest.data()) > size {
			break
		}
		v.stopHolding(oldest)
	}
	if g.bytes+size > room {
		g.refusedBytes += int64(size)
		g.penalty = max(0, g.penalty-size/penaltyDecay)
		return nil
	}
	if g.of == nil {
		g.of, g.recent = map[*accumulator]*heldAccumulator{}, list.New()
	}
	h := &heldAccumulator{placedAccumulator: placedAccumulator{accumulator: a}}
	h.element, g.of[a], a.size = g.recent.PushFront(h), h, isHeld
	g.bytes += size
	return h
}

// takePending moves the pending values of a held accumulator to its own list.
func (v *evaluator) takePending(h *heldAccumulator) {
	h.usedAt = v.holding.refusedBytes
	v.holding.recent.MoveToFront(h.element)
	if h.head == 0 {
		return
	}
	values := h.values
	for at := h.head; at != 0; {
		values, at = v.appendValue(values, at)
	}
	v.setValues(h, values)
	h.head, h.tail = 0, 0
	v.waiting--
}

func (v *evaluator) setValues(h *heldAccumulator, values []byte) {
	v.holding.valueBytes += len(values) - len(h.values)
	v.heapBytes += int64(cap(values) - cap(h.values))
	h.values, h.sent = values, min(h.sent, len(values))
}

// addToHeld is what addPending does for a held accumulator.
func (v *evaluator) addToHeld(p placedAccumulator) {
	h := v.holding.of[p.accumulator]
	h.Place = p.Place
	v.takePending(h)
	if h.outgrown() {
		v.encode(h)
	}
}

// encode makes the data of a held accumulator whole. If it reports false, the accumulator is no longer held.
func (v *evaluator) encode(h *heldAccumulator) bool {
	if h.used != 0 {
		v.runTasks() // a task needs the data as it is now
	}
	reply := abi.Reply{Status: abi.StatusNotHeld}
	if h.number != 0 {
		reply = v.callHeld(h, abi.StepEncode, nil)
	}
	if reply.Status == abi.StatusNotHeld {
		h.number, h.sent = lastHeldNumber.Add(1), 0
		reply = v.callHeld(h, abi.StepLoad, h.data())
	}
	if reply.Status != abi.StatusOK {
		v.giveUp(h)
		return false
	}
	v.holding.bytes += len(reply.Body) - len(h.data())
	v.setValues(h, nil)
	v.set(h.accumulator, reply.Body, false)
	if h.Span != nil {
		v.sizes.note(h.Key, *h.Span, len(reply.Body))
	}
	if len(reply.Body) < minHeldBytes || v.holding.bytes > v.holding.room {
		v.forget(h)
		return false
	}
	return true
}

// encodeHeld encodes the held accumulators that have values. No value may be pending. Those accumulators have been used since
// the last time, so it does not visit the others.
func (v *evaluator) encodeHeld() {
	for e := v.holding.recent.Front(); v.holding.valueBytes > 0; {
		h := e.Value.(*heldAccumulator)
		e = e.Next()
		if len(h.values) > 0 {
			v.encode(h)
		}
	}
}

// prepareMerge makes the data of the held parts whole, and stops holding the accumulator that the merge will write.
func (v *evaluator) prepareMerge(into *accumulator, parts []*accumulator) {
	for _, p := range parts {
		if !p.held() {
			continue
		}
		h := v.holding.of[p]
		v.takePending(h)
		if len(h.values) > 0 {
			v.encode(h)
		}
	}
	if into.held() {
		v.stopHolding(v.holding.of[into])
	}
}

// callHeld sends one step, with the values that the plugin does not have yet. The reply is valid until the next call.
func (v *evaluator) callHeld(h *heldAccumulator, step abi.Step, data []byte) (reply abi.Reply) {
	if v.err != nil {
		return abi.Reply{Status: abi.StatusFailed}
	}
	item := abi.Hold{Number: h.number, Step: step, Values: h.values[h.sent:], Data: data}
	v.request = item.Append(append(v.request, v.holding.drops...))
	replies, err := v.plugin.Call(abi.OpHold, v.request, v.reply[:0])
	for items, rest := v.request, replies; len(items) > 0 && err == nil; _, items, _ = abi.Next(items) {
		rest, err = nextReply(rest, &reply)
	}
	v.request, v.reply, v.holding.drops, h.sent = v.request[:0], replies, v.holding.drops[:0], len(h.values)
	if err != nil {
		v.err = fmt.Errorf("%s: %w", opName(abi.OpHold), err)
		return abi.Reply{Status: abi.StatusFailed}
	}
	if reply.Status == abi.StatusNotHeld {
		h.number = 0
	}
	return reply
}

// giveUp stops holding an accumulator after a failure. The cause may be a lack of memory, so less is held for a while.
func (v *evaluator) giveUp(h *heldAccumulator) {
	g := &v.holding
	g.penalty = max(g.penalty, g.room-g.bytes/4*3)
	v.stopHolding(h)
}

// stopHolding makes the values of a held accumulator pending again, before any that are pending already.
func (v *evaluator) stopHolding(h *heldAccumulator) {
	v.takePending(h)
	e := window.Event{Place: h.Place}
	for frame, rest, ok := abi.Next(h.values); ok; frame, rest, ok = abi.Next(rest) {
		e.Decode(frame)
		v.appendPending(h.accumulator, &e)
	}
	v.forget(h)
}

// forget stops holding an accumulator, and drops the values that its data lacks.
func (v *evaluator) forget(h *heldAccumulator) {
	g := &v.holding
	if h.number != 0 {
		g.drops = (&abi.Hold{Number: h.number, Step: abi.StepDrop}).Append(g.drops)
	}
	v.setValues(h, nil)
	g.bytes -= len(h.data())
	g.recent.Remove(h.element)
	delete(g.of, h.accumulator)
	if h.large != nil {
		h.size = 0
	}
}
