package engine

import (
	"time"

	"github.com/wasmark/wasmark/host/internal/core/watermark"
)

// silentPeriods thins out the watermark messages of a pipeline whose watermark
// follows the clock. Silence begins at the end of the last window that holds an
// event. Once it is longer than after, a message goes out at each multiple of
// every, unless the pipeline's own windows are at least that far apart.
//
// A downstream window that holds the last result ends within its own size of
// that result. Each period divides the usual window sizes that are longer than
// its after, so such a window closes as soon as it would without thinning.
//
// The table decides outputs, so a change to it needs a new version of the Rules.
var silentPeriods = []struct{ after, every time.Duration }{
	{time.Second, time.Second},
	{10 * time.Second, 5 * time.Second},
	{time.Minute, 30 * time.Second},
	{5 * time.Minute, time.Minute},
	{15 * time.Minute, 5 * time.Minute},
	{time.Hour, 15 * time.Minute},
}

// longestShardPeriod bounds the period of a shard. Its watermark also holds back
// the results of the other shards downstream, and they may be busy.
const longestShardPeriod = time.Minute

// planMessage sets the output watermark at which the next watermark message is due.
//
// The times of messages form a set that depends only on the greatest event time,
// so it makes no difference when this is called, or how often.
func (e *Engine) planMessage() {
	e.boundary, e.silent = e.store.Boundary(e.horizon.Expired), false
	if e.version == FirstRules || !e.tracker.FollowsClock() {
		return
	}
	begins := e.silenceBegins()
	if e.boundary <= begins {
		return
	}
	e.silent = true
	for _, p := range silentPeriods {
		from := watermark.Later(begins, int64(p.after))
		if e.boundary <= from || e.sharded && p.every > longestShardPeriod {
			return
		}
		if int64(p.every) > e.spacing {
			e.boundary = watermark.NextMultiple(max(from, e.horizon.Expired), int64(p.every))
		}
	}
}

// silenceBegins returns the event time after which no window gives a result.
func (e *Engine) silenceBegins() int64 {
	switch {
	case e.newest != watermark.None:
		return e.store.LastEnd(watermark.Later(e.newest, e.empty))
	case e.watermark.StartBy != 0:
		return e.watermark.StartBy
	}
	return watermark.None
}

// raiseNewest records an event time that is greater than any before it.
func (e *Engine) raiseNewest(t int64) {
	first := e.newest == watermark.None
	e.newest = t
	if e.sendWatermarks && (e.silent || first) {
		e.planMessage()
	}
}

// freshnessDue returns when W should next be brought up to date in silence, so
// that rare watermark messages do not make it look older than sla.freshness.
func (e *Engine) freshnessDue() int64 {
	if !e.silent || e.freshness == 0 || e.tracker.W == watermark.None {
		return watermark.End
	}
	return e.tracker.Due(watermark.Later(e.tracker.W, max(e.freshness/10, e.spacing)))
}
