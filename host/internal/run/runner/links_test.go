package runner

import (
	"strconv"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

func TestLinksAreBoundedAndTheWatermarkFreesTheirRoom(t *testing.T) {
	t.Parallel()
	const second = int64(time.Second)
	links := newWindowLinks(&spec.Pipeline{Window: spec.Window{Type: spec.Tumbling, Size: time.Second}})
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}})
	for key := range maxLinkSlots {
		for range linksPerSlot + 1 {
			links.add([]byte(strconv.Itoa(key)), 0, span, 0)
		}
	}
	first, later := engine.Window{Key: "0", End: second}, engine.Window{Key: "0", Start: 5 * second, End: 6 * second}
	links.add([]byte("0"), later.Start, span, 0)
	if got, gotLater := len(links.of(first)), len(links.of(later)); got != linksPerSlot || gotLater != 0 {
		t.Errorf("with every slot taken, the windows have %d and %d links, want %d and 0", got, gotLater, linksPerSlot)
	}
	links.add([]byte("0"), later.Start, span, later.Start)
	if got, gotLater := len(links.of(first)), len(links.of(later)); got != 0 || gotLater != 1 {
		t.Errorf("after the watermark has moved, the windows have %d and %d links, want 0 and 1", got, gotLater)
	}
}
