package engine

import (
	"testing"

	"github.com/wasmark/wasmark/host/internal/core/watermark"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

func TestCoverageIsBoundedAndForgetsNoMissingTime(t *testing.T) {
	const spans = 3 * maxMissingSpans
	c := coverage{from: watermark.None, until: watermark.End}
	for i := range int64(spans) {
		c.add(window.Span{Start: 10 * i, End: 10*i + 1})
	}
	if len(c.missing) != maxMissingSpans {
		t.Errorf("it keeps %d spans", len(c.missing))
	}
	for i := range int64(spans) {
		if !c.partial(window.Span{Start: 10 * i, End: 10*i + 5}, true) {
			t.Errorf("the window at %d passes for whole", 10*i)
		}
	}
	if c.partial(window.Span{Start: 10*spans - 15, End: 10*spans - 10}, true) {
		t.Error("a window between the newest spans is partial")
	}
}
