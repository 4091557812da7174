package runner

import (
	"maps"
	"math"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

const (
	linksPerResult = 8
	linksPerSlot   = 4
	// linkSlots bounds a pipeline's links at about 3 MiB.
	linkSlots = 8192
	// slotsPerResult bounds the search in a long window, which starts at its end.
	slotsPerResult = 32
)

// windowLinks remembers a few sampled records for each key and stretch of
// event time, so that a result's span can link to records of its window. It is
// best effort: it drops what it has no room for, and is no part of the state.
type windowLinks struct {
	grain int64 // the length of a slot
	keep  int64 // how far behind the watermark an event can still be in a result
	slots map[linkSlot][]link
	swept int64 // the watermark at the last sweep
}

type linkSlot struct {
	key   string
	index int64
}

type link struct {
	time int64
	span trace.SpanContext
}

func newWindowLinks(p *spec.Pipeline) windowLinks {
	w := &p.Window
	grain, length := max(w.Slide, w.Size/slotsPerResult), w.Size
	switch w.Type {
	case spec.Tumbling:
		grain = w.Size
	case spec.Session:
		grain, length = w.Gap, w.Gap
	case spec.Calendar:
		grain, length = 24*time.Hour, 32*24*time.Hour
	case spec.Sliding:
	}
	return windowLinks{grain: int64(grain), keep: int64(length + p.Late.Allowed), swept: math.MinInt64}
}

// index rounds towards zero, which only makes the slot around 1970 twice as long.
func (l *windowLinks) index(t int64) int64 { return t / l.grain }

func (l *windowLinks) add(key []byte, t int64, span trace.SpanContext, watermark int64) {
	slot := linkSlot{string(key), l.index(t)}
	links, known := l.slots[slot]
	if !known && len(l.slots) >= linkSlots && !l.sweep(watermark) || len(links) == linksPerSlot {
		return
	}
	if l.slots == nil {
		l.slots = map[linkSlot][]link{}
	}
	l.slots[slot] = append(links, link{t, span})
}

// sweep drops the slots that no result will ask for, and reports whether there is room now.
func (l *windowLinks) sweep(watermark int64) bool {
	if l.index(watermark) > l.index(l.swept) && watermark > math.MinInt64+l.keep {
		l.swept = watermark
		oldest := l.index(watermark - l.keep)
		maps.DeleteFunc(l.slots, func(slot linkSlot, _ []link) bool { return slot.index < oldest })
	}
	return len(l.slots) < linkSlots
}

func (l *windowLinks) of(w engine.Window) (found []trace.Link) {
	if len(l.slots) == 0 {
		return nil
	}
	last := l.index(w.End - 1)
	for index := last; index >= l.index(w.Start) && last-index < slotsPerResult; index-- {
		for _, link := range l.slots[linkSlot{w.Key, index}] {
			if link.time >= w.Start && link.time < w.End && len(found) < linksPerResult {
				found = append(found, trace.Link{SpanContext: link.span})
			}
		}
	}
	return found
}
