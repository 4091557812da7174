package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/watermark"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// openStore gives the engine the empty store that suits its pipeline.
func (e *Engine) openStore(h window.Horizon) error {
	grid, err := e.newGrid()
	if err != nil {
		return err
	}
	o := window.Options[accumulator]{Evaluator: &e.eval, Horizon: h, Ahead: e.groups.horizons(), Early: e.early > 0, Disk: e.disk}
	o.GroupOf = e.groups.ofKey
	switch {
	case e.storesByKey:
		e.byKey = window.NewByKey(e.keyOptions(grid), o)
		e.store = e.byKey
	case grid == nil:
		e.store = window.NewSessions(int64(e.shape.Gap), o)
	default:
		e.store = window.NewFixed(grid, o)
	}
	if e.dedupe != nil {
		e.ids = window.NewWithIDs(e.store, window.IDOptions{
			Within: int64(e.dedupe.Within), Spacing: e.spacing, Horizon: h, Ahead: o.Ahead, GroupOf: o.GroupOf, Disk: e.disk, Fail: e.eval.Fail,
		})
		e.store = e.ids
	}
	e.store.LimitMemory(e.memoryLimit)
	return nil
}

// EarliestStart returns the start of the first window that ends after t. A session may start earlier.
func EarliestStart(w spec.Window, loadZone func(name string) (*time.Location, error), t int64) (int64, error) {
	grid, err := (&Engine{rules: rules{shape: w}, loadZone: loadZone}).newGrid()
	if grid == nil {
		return t - int64(w.Gap), err
	}
	return window.FirstStart(grid, t), nil
}

// newGrid returns nil for sessions.
func (e *Engine) newGrid() (window.Grid, error) {
	w := e.shape
	calendars := map[spec.Unit]func(*time.Location) window.Grid{spec.Day: window.Days, spec.Week: window.Weeks, spec.Month: window.Months}
	switch {
	case w.Type == spec.Tumbling && w.Size > 0:
		return window.Regular(int64(w.Size), int64(w.Size), int64(w.Offset)), nil
	case w.Type == spec.Sliding && 0 < w.Slide && w.Slide <= w.Size:
		return window.Regular(int64(w.Size), int64(w.Slide), int64(w.Offset)), nil
	case w.Type == spec.Cumulative && 0 < w.Step && w.Step <= w.Size && w.Size%w.Step == 0:
		return window.Cumulative(int64(w.Size), int64(w.Step), int64(w.Offset)), nil
	case w.Type == spec.Session && w.Gap > 0:
		return nil, nil
	case w.Type == spec.Calendar && calendars[w.Unit] != nil:
		if e.loadZone == nil {
			return nil, errors.New("calendar windows need a LoadZone function")
		}
		zone, err := e.loadZone(w.TimeZone)
		if err != nil {
			return nil, fmt.Errorf("window.time_zone: %w", err)
		}
		return calendars[w.Unit](zone), nil
	}
	return nil, fmt.Errorf("there are no such windows as %s", describeWindow(w))
}

func (e *Engine) keyOptions(grid window.Grid) window.KeyOptions {
	k := window.KeyOptions{
		Grid: grid, Gap: int64(e.shape.Gap), Coalesce: e.coalesces, Final: e.final, Empty: e.empty, Newest: func() int64 { return e.newest },
	}
	if e.perKey {
		k.Sources = len(e.sources)
		k.HorizonAt = func(latest int64) window.Horizon { return e.horizonAt(e.keyWatermark(latest)) }
	}
	return k
}

// keyWatermark returns the watermark of a key whose sources have all reached an event time.
func (e *Engine) keyWatermark(latest int64) int64 {
	return max(e.tracker.W, watermark.Earlier(latest, e.watermark.Lag))
}

// watermarkOf returns the watermark that an event is judged by.
func (e *Engine) watermarkOf(ev *window.Event) int64 {
	if e.perKey {
		return e.keyWatermark(e.byKey.Latest(ev))
	}
	return e.tracker.W
}
