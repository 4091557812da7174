package engine_test

import (
	"slices"
	"testing"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/engine"
)

// silentRun gives a pipeline one event and then ticks whenever it asks, up to a
// time. It returns the watermarks of the messages, and the number of ticks.
func silentRun(t *testing.T, yaml string, at, until time.Duration) (messages []time.Duration, ticks int) {
	e, err := engine.New(pipeline(t, yaml), counter,
		engine.Options{Arrival: true, SendWatermarks: true, Emit: func(o *engine.Output) error {
			if o.Kind == engine.WatermarkOutput {
				messages = append(messages, time.Duration(o.Watermark))
			}
			return nil
		}})
	must(t, err)
	r := record(event(int64(at), "k"))
	r.Arrival, r.HasArrival = int64(at), true
	var b engine.Batch
	b.Add(r)
	must(t, e.Process(&b))
	for due, ok := e.NextDue(); ok && due <= int64(until); due, ok = e.NextDue() {
		must(t, e.Tick(due))
		ticks++
	}
	return messages, ticks
}

func TestASilentMonthTakesAboutAHundredMessagesADay(t *testing.T) {
	const days = 30
	for _, yaml := range []string{
		"window: {type: sliding, size: 1s, slide: 10ms}\nwatermark: {advance_on_silence: 1s}",
		"window: {type: tumbling, size: 7s}\nwatermark: {max_wait: 3s, interval: 2s}",
		"window: {type: session, gap: 100ms}\nwatermark: {advance_on_silence: 1s, lag: 2s}\nemit: {early: 1s}",
	} {
		messages, ticks := silentRun(t, yaml, 0, days*24*time.Hour)
		if len(messages) < 95*days || len(messages) > 105*days || ticks > 105*days {
			t.Errorf("%d messages and %d ticks, for\n%s", len(messages), ticks, yaml)
		}
	}
}

func TestSilenceClosesRoundDownstreamWindowsOnTime(t *testing.T) {
	const upstream = "window: {type: tumbling, size: 100ms}\nwatermark: {advance_on_silence: 1ms}"
	for at := 50 * time.Millisecond; at < 2*time.Hour; at += 97*time.Second + 300*time.Millisecond {
		messages, _ := silentRun(t, upstream, at, 25*time.Hour)
		for _, seconds := range []int{1, 2, 5, 10, 15, 20, 30, 60, 90, 120, 300, 600, 900, 1200, 1800, 3600, 7200, 86400} {
			size := time.Duration(seconds) * time.Second
			if end := at.Truncate(size) + size; !slices.Contains(messages, end) {
				t.Fatalf("after an event at %s, no message closes the window of %s that ends at %s", at, size, end)
			}
		}
	}
}

func TestSilenceKeepsTheWatermarkWithinItsSLA(t *testing.T) {
	const yaml = "window: {type: tumbling, size: 1s}\nwatermark: {advance_on_silence: 1s}\n"
	want, _ := silentRun(t, yaml, 0, 3*time.Hour)
	got, ticks := silentRun(t, yaml+"sla: {freshness: 5m}", 0, 3*time.Hour)
	if every := 3 * time.Hour / time.Duration(ticks); !slices.Equal(got, want) || every > 30*time.Second || every < 25*time.Second {
		t.Errorf("%d messages in place of %d, and a tick every %s", len(got), len(want), every)
	}
}
