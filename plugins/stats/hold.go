package main

import (
	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/aggregate"
	"github.com/wasmark/wasmark/sdk/raw"
)

// held is an accumulator that the instance keeps between calls.
type held struct {
	*aggregate.Held
	stats *stats
}

func (s *stats) hold(accumulator []byte) (raw.Held, error) {
	h, err := s.aggregates.Hold(accumulator)
	return held{h, s}, err
}

func (h held) Finish(dst []byte, w *abi.Window) ([]byte, error) {
	w.Accumulator = h.Attach()
	defer h.Detach()
	return h.stats.finishAny(dst, w)
}
