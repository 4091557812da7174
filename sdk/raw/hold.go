package raw

import (
	"errors"
	"strconv"

	"github.com/wasmark/wasmark/abi"
)

// heldByNumber has the decoded accumulators of one handle.
type heldByNumber map[uint64]Held

// hold does one step on a held accumulator. A failure drops the accumulator.
func (in *instance[C]) hold(dst []byte, handle uint32, frame []byte) (_ []byte, status abi.Status, err error) {
	var item abi.Hold
	if !item.Decode(frame) {
		return nil, status, errMalformed
	}
	if in.held[handle] == nil {
		in.held[handle] = heldByNumber{}
	}
	held := in.held[handle][item.Number]
	delete(in.held[handle], item.Number)
	switch {
	case item.Step > abi.StepDrop:
		err = errors.New("step " + strconv.Itoa(int(item.Step)) + " is unknown")
	case item.Step == abi.StepDrop:
		return dst, abi.StatusOK, nil
	case item.Step == abi.StepLoad:
		held, err = in.plugin.Hold(in.configs[handle], item.Data)
	case held == nil:
		return dst, abi.StatusNotHeld, nil
	}
	if err == nil {
		err = held.Add(item.Values)
	}
	if err == nil {
		dst, status, err = in.answerHeld(dst, held, &item)
	}
	if err == nil {
		in.held[handle][item.Number] = held
	}
	return dst, status, err
}

// answerHeld appends the result or the accumulator that an item asks for.
func (in *instance[C]) answerHeld(dst []byte, held Held, item *abi.Hold) (out []byte, status abi.Status, err error) {
	if item.Step != abi.StepFinish {
		out, err = held.Encode(dst)
		return out, abi.StatusOK, err
	}
	if frame, _, _ := abi.Next(item.Data); !in.window.Decode(frame) {
		return nil, status, errMalformed
	}
	out, err = held.Finish(dst, &in.window)
	if len(out) == len(dst) {
		status = abi.StatusNone
	}
	return out, status, err
}
