package offline

import (
	"cmp"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/engine"
)

// halvedBytes is a request that takes a plugin far longer than another core takes to wake.
const halvedBytes = 32 << 10

// halving gives half of each of the engine's large calls to another core, which
// would have nothing to do while many windows fire. It is not safe for concurrent use.
type halving struct {
	engine.Plugin
	alone bool // there is no other core
	later []byte
}

func (h *halving) Call(op abi.Op, request, reply []byte) ([]byte, error) {
	rest := request
	for ok := !h.alone && len(request) >= halvedBytes; ok && len(rest) > len(request)/2; {
		_, rest, ok = abi.Next(rest)
	}
	if len(rest) == 0 || len(rest) == len(request) {
		return h.Plugin.Call(op, request, reply)
	}
	done := make(chan error)
	go func() {
		var err error
		h.later, err = h.Plugin.Call(op, rest, h.later[:0])
		done <- err
	}()
	first, err := h.Plugin.Call(op, request[:len(request)-len(rest)], reply)
	if err = cmp.Or(err, <-done); err != nil {
		return reply, err
	}
	return append(first, h.later...), nil
}
