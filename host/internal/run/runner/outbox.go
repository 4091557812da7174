package runner

import (
	"context"
	"sync"

	"go.opentelemetry.io/otel/trace"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

const outboxBytes = 8 << 20

// outbox is the bounded queue of outputs between the engine and the committer.
// It also tells those who wait how many outputs have been committed.
type outbox struct {
	ready  chan struct{} // signals that there is something to commit
	urgent chan struct{} // signals that the committer should not linger

	mu        sync.Mutex
	entries   []sinkwriter.Entry
	links     []trace.Link // to some of the spans that produced the entries
	bytes     int
	batch     int // how many messages the next batch may have
	committed uint64
	sink      jetstream.StreamPosition // a position in the sink that follows the committed outputs
	changed   chan struct{}            // closed and replaced when entries are taken or committed
}

func newOutbox(sent stored.CommitProgress) *outbox {
	return &outbox{
		ready: make(chan struct{}, 1), urgent: make(chan struct{}, 1), changed: make(chan struct{}),
		batch: sinkwriter.BatchMessages, committed: sent.Outputs, sink: sent.Sink,
	}
}

// push adds an entry, and then waits while the outbox is full.
func (o *outbox) push(ctx context.Context, e sinkwriter.Entry, span trace.SpanContext) error {
	o.mu.Lock()
	if n := len(o.links); span.IsValid() && n < linksPerSpan && (n == 0 || !o.links[n-1].SpanContext.Equal(span)) {
		o.links = append(o.links, trace.Link{SpanContext: span})
	}
	o.entries = append(o.entries, e)
	o.bytes += e.Message.Size()
	full := o.full()
	o.mu.Unlock()
	if !full {
		return nil
	}
	wakeup.Send(o.ready)
	o.skipLinger()
	return o.waitUntil(ctx, func() bool { return !o.full() })
}

// full leaves room to fill the next batch while one is being committed.
func (o *outbox) full() bool { return len(o.entries) >= 2*(o.batch-1) || o.bytes >= outboxBytes }

// flush wakes the committer if there is anything to commit. It is called at the end of each step.
func (o *outbox) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.entries) > 0 {
		wakeup.Send(o.ready)
	}
	if len(o.entries) >= sinkwriter.BatchMessages-1 {
		o.skipLinger()
	}
}

// skipLinger makes the committer commit without waiting for more outputs.
func (o *outbox) skipLinger() { wakeup.Send(o.urgent) }

// take empties the outbox and returns what it held.
func (o *outbox) take() ([]sinkwriter.Entry, []trace.Link) {
	o.mu.Lock()
	defer o.mu.Unlock()
	entries, links := o.entries, o.links
	o.entries, o.links, o.bytes = nil, nil, 0
	o.wakeWaiters()
	return entries, links
}

// markCommitted records how far the sink has got, and how many messages the pipeline's next batch may have.
func (o *outbox) markCommitted(sent stored.CommitProgress, batch int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.committed, o.sink, o.batch = sent.Outputs, sent.Sink, max(batch, sinkwriter.BatchMessages)
	o.wakeWaiters()
}

// await waits until a number of outputs are committed, and returns a position in the sink that follows them.
func (o *outbox) await(ctx context.Context, outputs uint64) (sink jetstream.StreamPosition, err error) {
	err = o.waitUntil(ctx, func() bool {
		sink = o.sink
		return o.committed >= outputs
	})
	return sink, err
}

// waitUntil waits until done, which it calls with the lock held, returns true.
func (o *outbox) waitUntil(ctx context.Context, done func() bool) error {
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

func (o *outbox) wakeWaiters() {
	close(o.changed)
	o.changed = make(chan struct{})
}
