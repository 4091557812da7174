package service

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
)

// reading is a measurement that is taken when someone asks, and shared by all who do.
//
// A quick one is waited for, so a small fleet is always seen as it is. A slow
// one is taken behind the answer and less often, so that watching a large
// fleet costs at most a tenth of the time.
type reading[T any] struct {
	take func(ctx context.Context, before *T) *T
	life context.Context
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
	uselessAfter = time.Minute
	// takePatience bounds a reading of a broker that answers slowly.
	takePatience = 30 * time.Second
)

// get never returns nil. If ctx ends first, it returns what there is.
func (r *reading[T]) get(ctx context.Context) *T {
	r.mu.Lock()
	if r.value == nil {
		r.value = new(T)
	}
	age := time.Since(r.at)
	if r.done == nil && age > min(max(freshFor, 10*r.took), uselessAfter/2) {
		r.done = make(chan struct{})
		go r.renew()
	}
	done, wait := r.done, r.took < quickWithin || age > uselessAfter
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

func (r *reading[T]) renew() {
	ctx, cancel := context.WithTimeout(r.life, takePatience)
	defer cancel()
	began := time.Now()
	value := r.value // only this goroutine writes it
	err := fatal.Guard(func() error {
		value = r.take(ctx, value)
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
