package engine

import (
	"unsafe"

	"github.com/wasmark/wasmark/host/internal/core/window"
)

// This file has the methods of the evaluator with which a store saves, spills and loads accumulators.

func (v *evaluator) Flush() error {
	v.applyPending()
	return v.err
}

func (v *evaluator) Read(a *accumulator) (data []byte, failed bool) { return a.data(), a.failed }

func (v *evaluator) Postponed(a *accumulator) (values []byte) {
	if a.held() {
		values = append(values, v.holding.of[a].values...)
	}
	for at := a.head; at != 0; {
		values, at = v.appendValue(values, at)
	}
	return values
}

func (v *evaluator) Write(into *accumulator, p window.Place, data []byte, failed bool) {
	if into.failed {
		v.failures.remove(into)
	}
	noted := len(into.data()) >= minNotedBytes
	v.set(into, data, failed)
	if failed {
		v.failures.add(placedAccumulator{into, p})
	}
	if noted || len(data) >= minNotedBytes {
		v.sizes.noteAccumulator(placedAccumulator{into, p})
	}
}

func (v *evaluator) Evict(a *accumulator) { v.Release(a) }

func (v *evaluator) Bytes() int64 {
	return v.heapBytes + int64(len(v.values)+len(v.links)*int(unsafe.Sizeof(valueLink{})))
}

func (v *evaluator) Fail(err error) {
	if v.err == nil {
		v.err = err
	}
}
