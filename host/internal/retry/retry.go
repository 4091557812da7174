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
	// A step is reported only once it has failed for this long, because conflicts and short reconnections are normal.
	reportAfter = 200 * time.Millisecond
)

// Retrier repeats steps that fail, and knows which are failing now and why. The
// zero value is ready for use.
type Retrier struct {
	// OnChange, if set, is called when a step starts to fail or fails in a new way, and with nil when it works again.
	OnChange func(step string, cause error)

	mu     sync.Mutex
	causes map[string]string
}

// Do calls try until it succeeds, fails with a [fatal.Error] or [fatal.ErrFenced], or ctx ends.
func (r *Retrier) Do(ctx context.Context, step string, try func() error) error {
	began, noted := time.Now(), false
	for pauses := NewBackoff(firstPause, longestPause); ; {
		err := try()
		if err == nil || fatal.As(err) != nil || errors.Is(err, fatal.ErrFenced) {
			if noted {
				r.Note(step, nil)
			}
			return err
		}
		if time.Since(began) > reportAfter && ctx.Err() == nil {
			noted = true
			r.Note(step, err)
		}
		if waitErr := pauses.Wait(ctx); waitErr != nil {
			r.forget(step)
			return fmt.Errorf("%s: %w (last failure: %v)", step, waitErr, err) //nolint:errorlint // the failure is only a remark
		}
	}
}

// Note records why a step is failing, or with nil that it is not.
func (r *Retrier) Note(step string, cause error) {
	r.mu.Lock()
	before := r.causes[step]
	if r.causes == nil {
		r.causes = map[string]string{}
	}
	delete(r.causes, step)
	if cause != nil {
		r.causes[step] = cause.Error()
	}
	changed := before != r.causes[step]
	r.mu.Unlock()
	if changed && r.OnChange != nil {
		r.OnChange(step, cause)
	}
}

func (r *Retrier) forget(step string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.causes, step)
}

// Reason says which steps are failing and why, or is empty.
func (r *Retrier) Reason() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var lines []string
	for _, step := range slices.Sorted(maps.Keys(r.causes)) {
		lines = append(lines, step+": "+r.causes[step])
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
