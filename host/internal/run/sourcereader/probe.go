package sourcereader

import (
	"context"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/sharedconsumer"
)

// probeResult is what the broker says lies ahead of a position.
type probeResult struct {
	now    int64 // the broker's clock
	clock  int64 // the source will get no message that arrived much before this
	end    jetstream.StreamPosition
	behind bool // a message of the source is yet to be delivered

	mirrored bool
	linkErr  error // why the clock stands still, if it does
}

// probe asks the broker whether any message of the source follows a position. It runs on the merge's goroutine.
func (in *input) probe(ctx context.Context, after jetstream.StreamPosition) (probeResult, error) {
	subscription := in.subscription.Load()
	if subscription != nil {
		if err := retry.Sleep(ctx, time.Until(time.Now().Truncate(probeAlignment).Add(probeAlignment))); err != nil {
			return probeResult{}, err
		}
		after = subscription.SkipEmpty(after)
	}
	info, err := in.shared.Info(ctx)
	if err != nil {
		return probeResult{}, err
	}
	if subscription != nil { // progress that the shared consumer has made meanwhile can save a request
		if skipped := subscription.SkipEmpty(after); skipped.Seq <= info.Last {
			after = skipped
		}
	}
	result := probeResult{now: info.Now, clock: info.Now, end: info.End()}
	if after.Seq < info.Last {
		result.behind, err = in.pending(ctx, in.Broker, after.Seq, info.Last)
		if err != nil || result.behind {
			return result, err
		}
	}
	// The stream may have lost its newest messages although the consumer has not failed yet. Check that first, because the
	// position that shows it is about to be replaced.
	if err := in.verifyHistoryIn(ctx, &info, after); err != nil {
		return probeResult{}, err
	}
	if after.Seq < info.Last {
		if _, err := in.inspect(ctx, after); err != nil {
			return result, err
		}
		if needed := max(after.Seq, in.Binding.Origin); needed < info.Last && in.gapless(&info) {
			return result, in.gapError(&info, needed+1)
		}
	}
	if info.Mirror != nil {
		result.clock, err = in.mirror.advance(ctx, in.Broker, &info)
		if err != nil {
			return result, err
		}
		result.mirrored, result.linkErr = true, linkError(info.Mirror)
	}
	in.markEmptyThrough(result.end)
	if interrupt := in.interrupt.Load(); subscription == nil && interrupt != nil && in.mayShare(info.Last) {
		(*interrupt)(sharedconsumer.ErrRegroup)
	}
	return result, nil
}

// markEmptyThrough notes that nothing is left to read up to a position. Only the merge's goroutine calls it.
func (r *reader) markEmptyThrough(position jetstream.StreamPosition) {
	r.emptyThrough.Store(new(r.emptyThrough.Load().Further(position)))
}
