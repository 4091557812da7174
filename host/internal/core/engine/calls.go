package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/abi"
)

// call is a request to the plugin, and its reply.
type call struct {
	request, reply []byte
	taskIndexes    []int32 // the task of each item in request
	wait           func() ([]byte, error)
}

// run does the tasks of one stage. appendItem adds a task's item to the request, if it has one, and reports
// whether the task needs another item after the reply.
func (v *evaluator) run(op abi.Op, st stage, appendItem func(*task) (again bool)) {
	for i := st.first; i >= 0 && v.err == nil; {
		before := len(v.request)
		again := appendItem(&v.tasks[i])
		if len(v.request) > before {
			v.taskIndexes = append(v.taskIndexes, i)
		}
		if !again {
			i = v.tasks[i].next
		}
		// Run the call in parallel if there is more to prepare meanwhile. Do so too if earlier calls are in flight,
		// because replies must be applied in order.
		last := again || i < 0
		overlaps, follows := !last && len(v.request) >= parallelCallBytes, last && len(v.inFlight) > 0
		switch {
		case len(v.taskIndexes) == 0:
		case v.begin != nil && (overlaps || follows):
			v.beginCall(op)
			if last || len(v.inFlight) == maxInFlight {
				v.awaitCalls(op)
			}
		case last || len(v.request) >= requestBytes:
			reply, err := v.plugin.Call(op, v.request, v.reply[:0])
			v.finishCall(op, &v.call, reply, err)
		}
	}
	v.awaitCalls(op)
}

func (v *evaluator) beginCall(op abi.Op) {
	n := len(v.inFlight)
	v.wait = v.begin(op, v.request, v.reply[:0])
	v.inFlight = slices.Grow(v.inFlight, 1)[:n+1]
	v.inFlight[n], v.call = v.call, v.inFlight[n]
}

func (v *evaluator) awaitCalls(op abi.Op) {
	for i := range v.inFlight {
		reply, err := v.inFlight[i].wait()
		v.finishCall(op, &v.inFlight[i], reply, err)
	}
	v.inFlight = v.inFlight[:0]
}

// finishCall applies the outcome of a call, and empties the call for reuse.
func (v *evaluator) finishCall(op abi.Op, c *call, reply []byte, err error) {
	if v.err == nil && err == nil {
		err = v.applyReplies(op, c.taskIndexes, reply)
	}
	if v.err == nil && err != nil {
		v.err = fmt.Errorf("%s: %w", opName(op), err)
	}
	if op == abi.OpFinish {
		v.deliver()
	}
	*c = call{request: c.request[:0], reply: reply, taskIndexes: c.taskIndexes[:0]}
}

// appendAddItem splits a long list of values over several requests. Otherwise, whether the plugin runs out of
// memory would depend on how long the values had been pending.
func (v *evaluator) appendAddItem(t *task) (again bool) {
	if t.acc.failed {
		return false
	}
	request, group := abi.Begin(v.request)
	request, list := abi.Begin(abi.AppendFrame(request, t.acc.data()))
	for room := max(requestBytes, len(t.acc.data())); t.at != 0 && len(request)-list < room; {
		request, t.at = v.appendValue(request, t.at)
	}
	v.request = abi.End(abi.End(request, list), group)
	return t.at != 0
}

// appendMergeItem splits large parts over several requests, each of which starts with what the earlier ones gave. Otherwise the
// slides of a window could fill the plugin's memory, although what they merge into is small.
func (v *evaluator) appendMergeItem(t *task) (again bool) {
	if t.resumed && t.acc.failed {
		return false
	}
	request, merge := abi.Begin(v.request)
	request, list := abi.Begin(request)
	least := 2
	if t.resumed {
		request, least = abi.AppendFrame(request, t.acc.data()), 1
	}
	for taken := 0; t.n > 0; taken++ {
		p := v.parts[t.at]
		if p.failed {
			v.set(t.acc, p.data(), true)
			return false
		}
		if v.splitsMerges && taken >= least && len(request)-list+len(p.data()) > mergeBytes {
			break
		}
		request = abi.AppendFrame(request, p.data())
		t.at, t.n = t.at+1, t.n-1
	}
	v.request, t.resumed = abi.End(abi.End(request, list), merge), true
	return t.n > 0
}

func (v *evaluator) appendFinishItem(t *task) bool {
	p := &v.out.queue[t.at]
	w := abi.Window{Start: p.Start, End: p.End, Timing: p.Timing, Final: p.Final, Key: v.out.key(p), Accumulator: v.out.text[p.from:p.to]}
	if t.acc != nil {
		w.Accumulator = t.acc.data()
		if t.acc.failed {
			v.out.fail(p, string(w.Accumulator))
			return false
		}
		if len(w.Accumulator) >= minNotedBytes {
			v.sizes.note(p.Key, p.Span, len(w.Accumulator))
		}
	}
	v.request = w.Append(v.request)
	return false
}

// applyReplies hands each reply to its task.
func (v *evaluator) applyReplies(op abi.Op, taskIndexes []int32, rest []byte) (err error) {
	finish := op == abi.OpFinish
	for _, i := range taskIndexes {
		var reply abi.Reply
		rest, err = nextReply(rest, &reply)
		if err != nil {
			return err
		}
		switch t := &v.tasks[i]; {
		case finish:
			v.out.answer(&v.out.queue[t.at], &reply)
		case reply.Status == abi.StatusOK:
			v.set(t.acc, reply.Body, false)
		default:
			v.set(t.acc, []byte(failureOf(op, &reply)), true)
		}
	}
	return nil
}

func (v *evaluator) set(a *accumulator, data []byte, failed bool) {
	if max(len(data), len(a.data())) >= minNotedBytes {
		v.sizes.changed = true
	}
	if grown := a.set(data, failed); !a.released {
		v.heapBytes += int64(grown)
	}
}

func opName(op abi.Op) string { return strings.TrimPrefix(string(op), "wasmark_") }

func failureOf(op abi.Op, reply *abi.Reply) string { return clip(opName(op) + ": " + failure(reply)) }
