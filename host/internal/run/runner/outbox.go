package runner

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// The outbox holds enough to fill the next batch while one is under way.
const (
	outboxEntries = 2 * (sinkwriter.BatchMessages - 1)
	outboxBytes   = 8 << 20
)

// outbox carries entries from the engine to the writer.
type outbox struct {
	ready chan struct{} // a step has ended, or a batch is full
	full  chan struct{} // a batch is full, so there is no use in lingering

	mu        sync.Mutex
	entries   []sinkwriter.Entry
	spans     []trace.Link // some of those that made the entries
	bytes     int
	committed uint64
	sink      jetstream.StreamPosition // a position that follows the committed outputs
	changed   chan struct{}            // closed when entries are taken or committed
}

func newOutbox(sent stored.CommitProgress) *outbox {
	return &outbox{
		ready: make(chan struct{}, 1), full: make(chan struct{}, 1), changed: make(chan struct{}),
		committed: sent.Outputs, sink: sent.Sink,
	}
}

// push adds an entry, and waits while the outbox is full.
func (o *outbox) push(ctx context.Context, e sinkwriter.Entry, span trace.SpanContext) error {
	o.mu.Lock()
	if n := len(o.spans); span.IsValid() && n < linksPerSpan && (n == 0 || !o.spans[n-1].SpanContext.Equal(span)) {
		o.spans = append(o.spans, trace.Link{SpanContext: span})
	}
	o.entries = append(o.entries, e)
	o.bytes += e.Message.Size()
	full := o.overfull()
	o.mu.Unlock()
	if !full {
		return nil
	}
	wakeup.Send(o.ready)
	wakeup.Send(o.full)
	return o.until(ctx, func() bool { return !o.overfull() })
}

func (o *outbox) overfull() bool { return len(o.entries) >= outboxEntries || o.bytes >= outboxBytes }

// flush lets the writer have what there is.
func (o *outbox) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.entries) > 0 {
		wakeup.Send(o.ready)
	}
	if len(o.entries) >= sinkwriter.BatchMessages-1 {
		wakeup.Send(o.full)
	}
}

// await waits until a number of outputs are committed, and returns a position in the sink that follows them.
func (o *outbox) await(ctx context.Context, outputs uint64) (sink jetstream.StreamPosition, err error) {
	err = o.until(ctx, func() bool {
		sink = o.sink
		return o.committed >= outputs
	})
	return sink, err
}

func (o *outbox) until(ctx context.Context, done func() bool) error {
	for {
		o.mu.Lock()
		ok, changed := done(), o.changed
		o.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (o *outbox) change(edit func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	edit()
	close(o.changed)
	o.changed = make(chan struct{})
}

// deliver commits what comes into the outbox, until ctx ends or a commit cannot be made.
func (s *execution) deliver(ctx context.Context) error {
	o := s.outbox
	// Without this, a pipeline that has nothing to send would not notice that its sink has gone back.
	verify := time.NewTicker(s.host.CheckpointInterval)
	defer verify.Stop()
	for {
		select {
		case <-o.ready:
		case <-verify.C:
			if err := s.writer.Verify(ctx, s.host.CheckpointInterval); err != nil {
				return err
			}
			continue
		case <-ctx.Done():
			return nil
		}
		if linger := s.Runner.pipeline.Linger; linger > 0 {
			select {
			case <-time.After(linger):
			case <-o.full:
			case <-s.stopping.Done():
			case <-ctx.Done():
			}
		}
		var entries []sinkwriter.Entry
		var spans []trace.Link
		o.change(func() { entries, spans, o.entries, o.spans, o.bytes = o.entries, o.spans, nil, nil, 0 })
		if len(entries) == 0 {
			continue
		}
		if err := s.commit(ctx, entries, spans); err != nil {
			return err
		}
		sent, _ := s.writer.Sent()
		o.change(func() { o.committed, o.sink = sent.Outputs, sent.Sink })
	}
}

func (s *execution) commit(ctx context.Context, entries []sinkwriter.Entry, spans []trace.Link) (err error) {
	ctx, span := s.traceCommit(ctx, len(entries), spans)
	defer func() { endSpan(span, err) }()
	defer s.timed(&s.work.commit, s.host.CommitTime, time.Now())
	if err := s.handle.MarkDirty(ctx, entries[len(entries)-1].Digest.Outputs); err != nil {
		return err
	}
	return s.writer.Commit(ctx, entries)
}
