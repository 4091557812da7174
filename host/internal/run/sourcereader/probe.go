package sourcereader

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/sharedconsumer"
)

const (
	// storeMargin is how far the broker's clock may run ahead of a message that is still being stored. About 40 ms has
	// been seen under load.
	storeMargin = 100 * time.Millisecond
	// messageMargin takes its place when a message waits for another source, which is silent. That happens to every message of a
	// busy source. A message that took longer to store is handed over after the other, and the journal records that.
	messageMargin = 10 * time.Millisecond
	// probePause is the least time between two probes that found the reader behind or failed.
	probePause = 100 * time.Millisecond
	// sizeLimitedProbeInterval applies to a stream with a size limit, which can fill at any speed.
	sizeLimitedProbeInterval = time.Second
	// forever is a wait without a timeout.
	forever = 100 * 365 * 24 * time.Hour
)

// probeSilent keeps a silent source's position ahead of its stream's retention while another source keeps the merge busy.
func (m *Merge) probeSilent(ctx context.Context) error {
	for i, in := range m.inputs {
		if len(m.inputs) == 1 || m.Replaying() || !m.takesPart(i) {
			continue
		}
		m.refill(i)
		if len(in.messages) == 0 && in.err == nil && m.untilProbe(in, math.MaxInt64, storeMargin) <= 0 {
			if err := m.probe(ctx, i); err != nil {
				return err
			}
		}
	}
	return nil
}

// untilProbe returns how long to wait before probing an input that should be complete through the time want, by a margin.
// The host's clock decides only when to ask. Results depend on the broker's reply alone.
func (m *Merge) untilProbe(in *input, want int64, margin time.Duration) time.Duration {
	retention, subscription := in.shared.retention.Load(), in.subscription.Load()
	interval := retention.probeInterval(m.ProbeInterval)
	needless := m.Replaying() || want == math.MaxInt64 || in.completeThrough+int64(storeMargin-margin) >= want
	switch {
	case subscription != nil && (needless || !subscription.CaughtUp()):
		return forever // the shared consumer watches the stream
	case subscription == nil && retention.Messages > 0:
		interval = min(interval, sizeLimitedProbeInterval)
	}
	switch {
	case needless:
	case in.brokerAt == 0 || want <= in.brokerAt-int64(margin):
		interval = 0
	default:
		interval = min(interval-margin, time.Duration(want-in.brokerAt)) + margin
	}
	return max(time.Until(in.probedAt.Add(interval)), time.Until(in.noProbeUntil))
}

// probe asks the broker about an input that has no message at hand, and records what it learns.
func (m *Merge) probe(ctx context.Context, i int) error {
	in, cursor := m.inputs[i], &m.position.Cursors[i]
	result, err := in.probe(ctx, cursor.Position())
	in.probedAt = time.Now()
	isFatal := fatal.As(err) != nil
	if isFatal {
		// The loss does not matter if the reader fetched those messages before the stream removed them.
		m.refill(i)
		if len(in.messages) == 0 && cursor.Seq < result.end.Seq || result.end.Seq == 0 {
			return err
		}
	}
	if !isFatal && ctx.Err() == nil {
		cause := cmp.Or(err, result.linkErr)
		in.failing = cause != nil
		m.Retrier.Note("look at "+in.Stream, cause)
	}
	if err != nil || result.behind {
		in.noProbeUntil, in.catchUp = in.probedAt.Add(probePause), result.end.Seq
		return context.Cause(ctx)
	}
	if result.mirrored { // a mirror's clock moves in steps, so asking again at once is no use
		in.noProbeUntil, in.catchUp = in.probedAt.Add(mirrorProbePause), result.end.Seq+1
	}
	in.brokerAt = result.now
	in.completeThrough = max(in.completeThrough, result.clock-int64(storeMargin))
	m.refill(i)
	if len(in.messages) == 0 {
		cursor.MoveTo(result.end)
	}
	return nil
}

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
