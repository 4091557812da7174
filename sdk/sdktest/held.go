package sdktest

import (
	"bytes"
	"errors"

	"github.com/wasmark/wasmark/abi"
)

var errHeld = errors.New("an accumulator that is held gives another result, or other bytes, than one that is stored after every event: " +
	"make sure that Finish does not change it and that storing it loses nothing, or do not set Hold")

// checkHeld adds events to a held accumulator and to a stored one, and compares an early result after each. A plugin may fail
// any step on a held accumulator, and one that does not offer hold fails the first. That ends the check.
func (h *Host) checkHeld(w abi.Window, events []abi.Output) error {
	h.loads++
	step := func(step abi.Step, values, data []byte) (body []byte, ok bool) {
		reply, err := h.call(abi.OpHold, (&abi.Hold{Number: h.loads, Step: step, Values: values, Data: data}).Append(nil))
		return reply.Body, err == nil && reply.Status != abi.StatusNotHeld
	}
	if _, ok := step(abi.StepLoad, nil, nil); !ok {
		return nil
	}
	defer step(abi.StepDrop, nil, nil)
	w.Timing, w.Final, w.Accumulator = abi.Early, false, nil
	window := w.Append(nil)
	for _, event := range events {
		got, ok := step(abi.StepFinish, h.values(event), window)
		if !ok {
			return nil
		}
		h.ordinal-- // the stored accumulator gets the same event
		var err error
		w.Accumulator, err = h.Add(w.Accumulator, event)
		if err != nil {
			return err
		}
		if want, err := h.Finish(w); err != nil || want != string(got) {
			return errors.Join(errHeld, err)
		}
	}
	if got, ok := step(abi.StepEncode, nil, nil); ok && !bytes.Equal(got, w.Accumulator) {
		return errHeld
	}
	return nil
}
