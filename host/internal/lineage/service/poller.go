package service

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
)

// poller caches a value that is costly to fetch, and refreshes it only when it is requested.
//
// If the last fetch was quick, callers wait for the refresh, so a small cluster is always shown as it is now. If it was
// slow, they get the cached value, and the refresh runs in the background and less often. Watching a large cluster therefore
// takes at most a tenth of the time.
type poller[T any] struct {
	poll func(ctx context.Context, before *T) *T
	ctx  context.Context
	log  *slog.Logger

	mu    sync.Mutex
	value *T
	at    time.Time
	took  time.Duration
	done  chan struct{} // nil unless a refresh is running
}

const (
	freshFor    = time.Second
	quickWithin = 100 * time.Millisecond
	// A value older than this is not shown, and is not used to compute a rate.
	expiresAfter = time.Minute
	// pollTimeout limits one refresh.
	pollTimeout = 30 * time.Second
)

// get returns the value, which is never nil. If ctx ends during a refresh, it returns the cached value.
func (r *poller[T]) get(ctx context.Context) *T {
	r.mu.Lock()
	if r.value == nil {
		r.value = new(T)
	}
	age := time.Since(r.at)
	if r.done == nil && age > min(max(freshFor, 10*r.took), expiresAfter/2) {
		r.done = make(chan struct{})
		go r.refresh()
	}
	done, wait := r.done, r.took < quickWithin || age > expiresAfter
	r.mu.Unlock()
	if done != nil && wait {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.value
}

func (r *poller[T]) refresh() {
	ctx, cancel := context.WithTimeout(r.ctx, pollTimeout)
	defer cancel()
	began := time.Now()
	value := r.value // only this goroutine writes it
	err := fatal.Guard(func() error {
		value = r.poll(ctx, value)
		return nil
	})
	if err != nil {
		r.log.Error("the lineage graph could not be brought up to date; pipelines go on", "cause", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.done)
	r.value, r.at, r.took, r.done = value, time.Now(), time.Since(began), nil
}
