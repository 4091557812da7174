package runner

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/run/sinkbucket"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
)

// committer takes outputs from the outbox and commits them to the sink, on a
// goroutine of its own, so that the engine does not wait for the broker.
type committer struct {
	writer   *sinkwriter.Writer
	bucket   *sinkbucket.Writer
	outbox   *outbox
	handle   *checkpoint.StateHandle
	observer *observer
	log      *slog.Logger

	linger         time.Duration // how long to wait for more outputs before a commit
	verifyInterval time.Duration
	stopping       <-chan struct{} // closed when the run is asked to stop
}

// run commits outputs until ctx ends or a commit fails for good.
func (c *committer) run(ctx context.Context) error {
	// Check the sink regularly, because a pipeline with nothing to send would otherwise not notice that the sink has lost results.
	verify := time.NewTicker(c.verifyInterval)
	defer verify.Stop()
	for {
		var err error
		select {
		case <-c.outbox.ready:
			c.waitForMore(ctx)
			err = c.commit(ctx)
		case <-verify.C:
			err = c.writer.Verify(ctx, c.verifyInterval)
		case <-ctx.Done():
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// waitForMore lingers, so that more outputs share one commit.
func (c *committer) waitForMore(ctx context.Context) {
	if c.linger <= 0 {
		return
	}
	select {
	case <-time.After(c.linger):
	case <-c.outbox.urgent:
	case <-c.stopping:
	case <-ctx.Done():
	}
}

// commit sends all that the outbox holds.
func (c *committer) commit(ctx context.Context) (err error) {
	entries, links := c.outbox.take()
	if len(entries) == 0 {
		return nil
	}
	ctx, done := c.observer.startCommit(ctx, c.writer.Requirements.Stream, len(entries), links)
	err = c.handle.MarkDirty(ctx, entries[len(entries)-1].Digest.Outputs)
	if err == nil {
		err = c.writer.Commit(ctx, entries)
	}
	done(err)
	if err == nil {
		err = c.bucket.Offer(ctx, entries) // a checkpoint waits for this, so that a recovery offers whatever is missing
	}
	if err != nil {
		return err
	}
	sent, _ := c.writer.Sent()
	// Only a pipeline that fills large batches gets room for them. Thousands of others may be waiting for the same sink.
	c.outbox.markCommitted(sent, min(c.writer.Sink.LargestBatch(), 2*len(entries)))
	return nil
}

// markCleanTimeout bounds the last write of an execution that has failed.
const markCleanTimeout = time.Second

// markClean records in the pipeline's state exactly what has been sent, after an
// execution has failed for a reason. The next run can then recover without the
// marker. That matters because purging a full sink removes the marker too.
func (c *committer) markClean(ctx context.Context, reason error) {
	sent, certain := c.writer.Sent()
	if !certain || !c.handle.State().Dirty || errors.Is(reason, fatal.ErrFenced) {
		return
	}
	if failure := fatal.As(reason); failure != nil && failure.Risk != "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), markCleanTimeout)
	defer cancel()
	if err := c.handle.MarkClean(ctx, sent); err != nil {
		c.log.Debug("the next run will need the marker", "cause", err)
	}
}
