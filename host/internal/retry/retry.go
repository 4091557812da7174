// Package retry repeats steps that fail, with pauses between the tries.
package retry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
)

const (
	firstPause   = 10 * time.Millisecond
	longestPause = time.Second
	// A step that fails for less than this is not worth a word: conflicts and
	// short reconnections are everyday events.
	quietFor = 200 * time.Millisecond
)

// Retrier repeats steps that fail, and knows which are failing now and why. The
// zero value is ready for use.
type Retrier struct {
	// OnChange, if set, hears when a step starts to fail, fails in a new way, or
	// works again, for which cause is nil.
	OnChange func(step string, cause error)

	mu     sync.Mutex
	causes map[string]string
}

// Do calls try until it succeeds, fails with a [Halt] or [ErrFenced], or ctx ends.
func (w *Retrier) Do(ctx context.Context, step string, try func() error) error {
	began, noted := time.Now(), false
	for pauses := NewBackoff(firstPause, longestPause); ; {
		err := try()
		var halt *fatal.Error
		if err == nil || errors.As(err, &halt) || errors.Is(err, fatal.ErrFenced) {
			if noted {
				w.Note(step, nil)
			}
			return err
		}
		if time.Since(began) > quietFor && ctx.Err() == nil {
			noted = true
			w.Note(step, err)
		}
		if pauses.Wait(ctx) != nil {
			w.forget(step)
			return fmt.Errorf("%s: %w (last failure: %v)", step, context.Cause(ctx), err) //nolint:errorlint // the failure is only a remark
		}
	}
}

// Note records why a step is failing, or with nil that it is not.
func (w *Retrier) Note(step string, cause error) {
	w.mu.Lock()
	before := w.causes[step]
	if w.causes == nil {
		w.causes = map[string]string{}
	}
	if delete(w.causes, step); cause != nil {
		w.causes[step] = cause.Error()
	}
	changed := before != w.causes[step]
	w.mu.Unlock()
	if changed && w.OnChange != nil {
		w.OnChange(step, cause)
	}
}

func (w *Retrier) forget(step string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.causes, step)
}

// Reason says which steps are failing and why, or is empty.
func (w *Retrier) Reason() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	var lines []string
	for _, step := range slices.Sorted(maps.Keys(w.causes)) {
		lines = append(lines, step+": "+w.causes[step])
	}
	return strings.Join(lines, "; ")
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
