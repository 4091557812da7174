package engine

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/wasmark/wasmark/abi"
)

// run does the tasks of one stage. ask appends a task's item to the request, if
// it has one, and says whether the task must be asked again after the reply.
func (v *evaluator) run(op abi.Op, st stage, ask func(*task) (again bool)) {
	for i := st.first; i >= 0 && v.err == nil; {
		before := len(v.request)
		again := ask(&v.tasks[i])
		if len(v.request) > before {
			v.asked = append(v.asked, i)
		}
		if !again {
			i = v.tasks[i].next
		}
		if len(v.asked) > 0 && (again || i < 0 || len(v.request) >= requestBytes) {
			if err := v.call(op); err != nil {
				v.err = fmt.Errorf("%s: %w", opName(op), err)
			} else if op == abi.OpFinish {
				v.deliver()
			}
			v.request, v.asked = v.request[:0], v.asked[:0]
		}
	}
}

// askAdd cuts a long list of values short, so that whether a guest has the
// memory for a request does not depend on how long they have waited.
func (v *evaluator) askAdd(t *task) (again bool) {
	if t.acc.failed {
		return false
	}
	request, group := abi.Begin(v.request)
	request, list := abi.Begin(abi.AppendFrame(request, t.acc.data()))
	for room := max(requestBytes, len(t.acc.data())); t.at != 0 && len(request)-list < room; {
		link := v.values[t.at-1:]
		frame := link[linkBytes:]
		request = append(request, frame[:4+binary.LittleEndian.Uint32(frame)]...)
		t.at = binary.LittleEndian.Uint32(link)
	}
	v.request = abi.End(abi.End(request, list), group)
	return t.at != 0
}

func (v *evaluator) askMerge(t *task) bool {
	request, merge := abi.Begin(v.request)
	request, list := abi.Begin(request)
	for _, p := range v.parts[t.at : t.at+t.n] {
		if p.failed {
			v.set(t.acc, p.data(), true)
			return false
		}
		request = abi.AppendFrame(request, p.data())
	}
	v.request = abi.End(abi.End(request, list), merge)
	return false
}

func (v *evaluator) askFinish(t *task) bool {
	p := &v.out.queue[t.at]
	if t.acc.failed {
		v.out.fail(p, string(t.acc.data()))
		return false
	}
	v.key = append(v.key[:0], p.Key...)
	w := abi.Window{Start: p.Start, End: p.End, Timing: p.Timing, Final: p.Final, Key: v.key, Accumulator: t.acc.data()}
	v.request = w.Append(v.request)
	return false
}

// call sends the request, and hands each reply to its task.
func (v *evaluator) call(op abi.Op) error {
	rest, err := v.plugin.Call(op, v.request, v.reply[:0])
	if err != nil {
		return err
	}
	v.reply = rest
	finish := op == abi.OpFinish
	for _, i := range v.asked {
		var reply abi.Reply
		if rest, err = nextReply(rest, &reply); err != nil {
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
	if grown := a.set(data, failed); !a.released {
		v.kept += int64(grown)
	}
}

func opName(op abi.Op) string { return strings.TrimPrefix(string(op), "wasmark_") }

func failureOf(op abi.Op, reply *abi.Reply) string { return clip(opName(op) + ": " + failure(reply)) }
