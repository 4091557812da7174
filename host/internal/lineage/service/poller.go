package service

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
)

// poller is a measurement that is taken when someone asks, and shared by all who do.
//
// A quick one is waited for, so a small fleet is always seen as it is. A slow
// one is taken behind the answer and less often, so that watching a large
// fleet costs at most a tenth of the time.
type poller[T any] struct {
	poll func(ctx context.Context, before *T) *T
	ctx  context.Context
	log  *slog.Logger

	mu    sync.Mutex
	value *T
	at    time.Time
	took  time.Duration
	done  chan struct{} // nil unless one is being taken
}

const (
	freshFor    = time.Second
	quickWithin = 100 * time.Millisecond
	// An older reading is not shown, and gives no rate.
	expiresAfter = time.Minute
	// pollTimeout bounds a reading of a broker that answers slowly.
	pollTimeout = 30 * time.Second
)

// get never returns nil. If ctx ends first, it returns what there is.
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
