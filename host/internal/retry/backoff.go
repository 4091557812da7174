package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// Backoff spaces out the tries of something that keeps failing. Each pause is
// about twice the one before, and random by a half either way, so that thousands
// of pipelines that failed together do not try again together.
type Backoff struct{ pauses backoff.ExponentialBackOff }

// NewBackoff returns a Backoff whose pauses grow from about first to about longest.
func NewBackoff(first, longest time.Duration) *Backoff {
	return &Backoff{backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: longest, Multiplier: 2, RandomizationFactor: 0.5}}
}

// Next returns the length of the next pause.
func (b *Backoff) Next() time.Duration { return b.pauses.NextBackOff() }

// Wait sleeps for the next pause, or until ctx ends.
func (b *Backoff) Wait(ctx context.Context) error { return Sleep(ctx, b.Next()) }

// Reset goes back to the first pause.
func (b *Backoff) Reset() { b.pauses.Reset() }
