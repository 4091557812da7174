package tune

import (
	"context"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/limit"
)

const (
	ms  = time.Millisecond
	sec = time.Second
	day = 24 * time.Hour
)

// candidateLags returns lags in rising order, each with about two significant digits, up to the first that is at
// least most.
func candidateLags(most time.Duration) []time.Duration {
	steps := []struct{ below, step time.Duration }{
		{100 * ms, ms}, {sec, 10 * ms}, {10 * sec, 100 * ms}, {2 * time.Minute, sec}, {10 * time.Minute, 10 * sec},
		{2 * time.Hour, time.Minute}, {day, 10 * time.Minute}, {10 * day, time.Hour}, {100 * day, day}, {limit.Duration, 10 * day},
	}
	lags := []time.Duration{0}
	for _, s := range steps {
		for lag := lags[len(lags)-1]; lag < min(s.below, most); {
			lag += s.step
			lags = append(lags, lag)
		}
	}
	return lags
}

var roundLags = []time.Duration{
	ms, 2 * ms, 5 * ms, 10 * ms, 20 * ms, 50 * ms, 100 * ms, 200 * ms, 500 * ms, sec, 2 * sec, 5 * sec, 10 * sec, 30 * sec,
	time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 4 * time.Hour, 8 * time.Hour, 12 * time.Hour, day, 2 * day, 7 * day, 30 * day, 365 * day,
}

// tableLags returns the lags that the report shows by default: zero, enough, and some round lags between the typical
// delay and enough.
func tableLags(typical, enough time.Duration) []time.Duration {
	const most = 8
	between := slices.DeleteFunc(slices.Clone(roundLags), func(lag time.Duration) bool { return lag < typical/3 || lag >= enough })
	lags := []time.Duration{0, enough}
	for i := range min(len(between), most) {
		lags = append(lags, between[i*max(len(between), most)/most])
	}
	return lags
}

// leastLag finds the smallest candidate lag at which few enough events are lost, and returns its trial. It returns
// nil if there is none.
func (s setup) leastLag(ctx context.Context, lost func(setup, context.Context) (uint64, error)) (*Trial, error) {
	// The lag at which this binary search ends has always been tried. So it is good enough even with session windows,
	// where a longer lag can lose more events.
	low, high := 0, len(s.candidates)
	for low < high {
		middle := (low + high) / 2
		n, err := lost(s.withLag(s.candidates[middle]), ctx)
		if err != nil {
			return nil, err
		}
		const slack = 1e-12 // so that 1 in 100 meets 99%
		if float64(n) <= (1-s.Completeness+slack)*float64(s.report.Events) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	if high == len(s.candidates) {
		return nil, nil
	}
	return s.withLag(s.candidates[high]).try(ctx)
}

// missed counts the events that miss a window. It needs only the engine's counts, so it is quicker than a trial.
func (s setup) missed(ctx context.Context) (uint64, error) {
	e, err := s.start(func(*engine.Output) error { return nil })
	if err != nil {
		return 0, err
	}
	err = s.run(ctx, e, e.Process)
	return e.Counts().LateEvents + e.Counts().PartlyLateEvents, err
}

func (s setup) behind(ctx context.Context) (uint64, error) {
	t, err := s.try(ctx)
	if err != nil {
		return 0, err
	}
	return t.Behind, nil
}
