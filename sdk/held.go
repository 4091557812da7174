package sdk

import (
	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/raw"
)

// held is an accumulator that stays decoded between calls.
type held[C, V, A any] struct {
	adapter *adapter[C, V, A]
	acc     A
}

func (c *adapter[C, V, A]) hold(accumulator []byte) (raw.Held, error) {
	h := &held[C, V, A]{adapter: c}
	return h, c.accs.load(accumulator, &h.acc)
}

func (h *held[C, V, A]) Add(values []byte) error { return h.adapter.addValues(&h.acc, values) }

func (h *held[C, V, A]) Finish(dst []byte, w *abi.Window) ([]byte, error) {
	return h.adapter.appendResult(dst, &h.acc, w)
}

func (h *held[C, V, A]) Encode(dst []byte) ([]byte, error) { return h.adapter.accs.store(dst, &h.acc) }
