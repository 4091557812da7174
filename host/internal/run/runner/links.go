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
	// maxLinkSlots bounds the memory for a pipeline's links at about 3 MiB.
	maxLinkSlots = 8192
	// slotsPerResult bounds how many slots are searched for a long window, starting from its end.
	slotsPerResult = 32
)

// windowLinks remembers a few sampled records for each key and slot of event time,
// so that a result's span can link to records of its window. It is best effort: it
// drops what it has no room for, and it is not saved in checkpoints.
type windowLinks struct {
	slotLength int64 // the length of a slot
	horizon    int64 // how far behind the watermark an event can still be in a result
	slots      map[linkSlot][]link
	swept      int64 // the watermark at the last sweep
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
	slotLength, length := max(w.Slide, w.Step, w.Size/slotsPerResult), w.Size
	switch w.Type {
	case spec.Tumbling:
		slotLength = w.Size
	case spec.Session:
		slotLength, length = w.Gap, w.Gap
	case spec.Calendar:
		slotLength, length = 24*time.Hour, 32*24*time.Hour
	case spec.Sliding, spec.Cumulative:
	}
	return windowLinks{slotLength: int64(slotLength), horizon: int64(length + p.Late.Allowed), swept: math.MinInt64}
}

// index rounds towards zero, which only makes the slot around 1970 twice as long.
func (l *windowLinks) index(t int64) int64 { return t / l.slotLength }

func (l *windowLinks) add(key []byte, t int64, span trace.SpanContext, watermark int64) {
	slot := linkSlot{string(key), l.index(t)}
	links, known := l.slots[slot]
	if len(links) == linksPerSlot {
		return
	}
	if !known && len(l.slots) >= maxLinkSlots {
		l.sweep(watermark)
		if len(l.slots) >= maxLinkSlots {
			return
		}
	}
	if l.slots == nil {
		l.slots = map[linkSlot][]link{}
	}
	l.slots[slot] = append(links, link{t, span})
}

// sweep drops the slots that no result can ask for any more.
func (l *windowLinks) sweep(watermark int64) {
	if l.index(watermark) > l.index(l.swept) && watermark > math.MinInt64+l.horizon {
		l.swept = watermark
		oldest := l.index(watermark - l.horizon)
		maps.DeleteFunc(l.slots, func(slot linkSlot, _ []link) bool { return slot.index < oldest })
	}
}

// of returns links to remembered records of a window.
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
