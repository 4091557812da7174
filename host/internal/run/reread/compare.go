package reread

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/runner"
)

// Comparison says how the results of two programs differ on the same input.
type Comparison struct {
	Before, After           engine.Counts
	Same                    uint64
	Added, Removed, Changed Differences
}

// Differences counts windows that differ in one way, and has the first of them.
type Differences struct {
	Count    uint64
	Examples []Difference
}

// Difference is a window with its values as JSON, which are cut short if they are long. One that it lacks is empty.
type Difference struct {
	Key           string
	Start, End    time.Time
	Before, After string
}

const (
	maxExamples = 5
	// keptValueBytes is how much of each value is kept, in case it becomes an example.
	keptValueBytes = 200
)

// keptValue stands for a window's value.
type keptValue struct {
	hash  [16]byte
	start string
}

func keep(o *engine.Output) keptValue {
	value := engine.ValueOf(o.Body)
	hash := sha256.Sum256(value)
	return keptValue{[16]byte(hash[:]), humanize.Truncate(string(value), keptValueBytes)}
}

// add counts a window, and keeps it if it is among the first in the order of results.
func (d *Differences) add(w window, before, after string) {
	d.Count++
	at, _ := slices.BinarySearchFunc(d.Examples, w, func(e Difference, w window) int {
		return window{e.Key, e.Start.UnixNano(), e.End.UnixNano()}.compare(w)
	})
	if at < maxExamples {
		d.Examples = slices.Insert(d.Examples, at, Difference{w.key, time.Unix(0, w.start).UTC(), time.Unix(0, w.end).UTC(), before, after})
		d.Examples = d.Examples[:min(len(d.Examples), maxExamples)]
	}
}

// Compare runs two programs over the records that arrived from one time through another, and publishes nothing. Windows that are
// open at the end count with their values so far. progress gets the number of records that both have read.
func Compare(
	ctx context.Context, host *runner.Host, before, after Program, from time.Time, through int64, progress func(records uint64),
) (*Comparison, error) {
	c, values := &Comparison{}, map[window]keptValue{}
	// A comparison is for someone who is waiting, so it does not outwait a failure.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	retrier := &retry.Retrier{OnChange: func(step string, cause error) {
		if cause != nil {
			fail(fmt.Errorf("%s: %w", step, cause))
		}
	}}
	run := func(program Program, total *engine.Counts, result func(window, keptValue) error) error {
		passes, err := pass{
			host: host, retrier: retrier, from: from, through: through, until: math.MaxInt64,
			progress: func(counts engine.Counts) { progress(c.Before.Records + c.After.Records + counts.Records) },
			emit: func(o *engine.Output) error {
				if o.Kind != engine.Result {
					return nil
				}
				return result(window{strings.Clone(o.Window.Key), o.Window.Start, o.Window.End}, keep(o))
			},
		}.passes(program)
		for i := 0; err == nil && i < len(passes); i++ {
			var counts engine.Counts
			err = passes[i].bind(ctx)
			if err == nil {
				counts, err = passes[i].run(ctx)
			}
			*total = total.Plus(counts)
		}
		return cmp.Or(context.Cause(ctx), err)
	}
	err := run(before, &c.Before, func(w window, value keptValue) error {
		values[w] = value
		if len(values) > limit.RereadWindows {
			return errTooManyWindows
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = run(after, &c.After, func(w window, value keptValue) error {
		switch old, had := values[w]; {
		case !had:
			c.Added.add(w, "", value.start)
		case old.hash != value.hash:
			c.Changed.add(w, old.start, value.start)
		default:
			c.Same++
		}
		delete(values, w)
		return nil
	})
	if err != nil {
		return nil, err
	}
	for w, old := range values {
		c.Removed.add(w, old.start, "")
	}
	return c, nil
}
