package natsclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// On a stream with one replica, a batch is not atomic when storage runs out.
// The server checks its limits again for each message as it commits, stops at
// the first that does not fit, and gives no answer. The results before that one
// are then stored without their marker, and sending them again would repeat them.
//
// So a batch is not sent if it is known not to fit. After a batch has gone
// unanswered, the next write to its stream first checks how much of it was stored,
// and sends what is missing up to the next marker. That marker is a
// compare-and-swap, so this cannot store anything twice or out of order.

// batchGuard tracks one stream's storage and its unanswered batches.
type batchGuard struct {
	mu         sync.Mutex
	unanswered []*sentBatch
	usage      jetstream.Usage // with the batches sent since it was read; no limit if none applies
	readAt     time.Time
}

type sentBatch struct {
	id      string
	msgs    []jetstream.Message
	sentAt  time.Time
	partial bool // msgs are the rest of a batch that is stored in part
}

func (c *Conn) batchGuard(name string) *batchGuard {
	guard, ok := c.batchGuards.Load(name)
	if !ok {
		guard, _ = c.batchGuards.LoadOrStore(name, &batchGuard{})
	}
	return guard.(*batchGuard)
}

func (g *batchGuard) noteUnanswered(b *sentBatch) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unanswered = append(g.unanswered, b)
}

// checkStorage refuses a batch that would cross a known limit. It asks for the usage
// before each batch only when the storage is nearly full.
func (c *Conn) checkStorage(ctx context.Context, name string, msgs []jetstream.Message) error {
	const overhead = 256 // of each stored message: its record, and the headers of a batch
	var size int64
	for i := range msgs {
		size += int64(len(msgs[i].Subject) + msgs[i].Size() + overhead)
	}
	g := c.batchGuard(name)
	g.mu.Lock()
	defer g.mu.Unlock()
	limited, age := g.usage.Limit > 0, time.Since(g.readAt)
	if age > time.Minute || limited && (age > time.Second || g.usage.Used+size > g.usage.Limit/10*9) {
		g.usage, g.readAt = c.singleReplicaUsage(ctx, name), time.Now()
	}
	if g.usage.Limit > 0 && g.usage.Used+size > g.usage.Limit {
		return c.addDiskCause(fmt.Errorf("%w: %w: %d bytes do not fit beside the %d that are stored, under a limit of %d",
			jetstream.ErrRefused, jetstream.ErrStorageFull, size, g.usage.Used, g.usage.Limit))
	}
	g.usage.Used += size
	return nil
}

// singleReplicaUsage has no limit for a stream whose batches are safe, or if the server does not answer promptly.
func (c *Conn) singleReplicaUsage(ctx context.Context, name string) jetstream.Usage {
	if c.embedded != nil {
		return c.embedded.Storage()
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if info, err := c.Info(ctx, name); err != nil || info.Replicas > 1 {
		return jetstream.Usage{}
	}
	account, err := c.Account(ctx)
	if err != nil {
		return jetstream.Usage{}
	}
	return account.Usage(1)
}

// completeBatches fails unless the stream holds no part of a batch that this connection has sent.
func (c *Conn) completeBatches(ctx context.Context, name string) error {
	found, ok := c.batchGuards.Load(name)
	if !ok {
		return nil
	}
	g := found.(*batchGuard)
	g.mu.Lock()
	defer g.mu.Unlock()
	for i := len(g.unanswered) - 1; i >= 0; i-- {
		done, err := c.complete(ctx, name, g.unanswered[i])
		if err != nil {
			return err
		}
		if done {
			g.unanswered = slices.Delete(g.unanswered, i, i+1)
		}
	}
	return nil
}

// complete sends what is missing of b, and reports whether b can be forgotten.
func (c *Conn) complete(ctx context.Context, name string, b *sentBatch) (done bool, err error) {
	stored, err := c.countStored(ctx, name, b)
	switch {
	case errors.Is(err, jetstream.ErrNoStream):
		return true, nil
	case err != nil:
		return false, err
	case stored == 0 && !b.partial:
		return time.Since(b.sentAt) > writeTimeout, nil // until then it may be on its way
	}
	marker := slices.IndexFunc(b.msgs[stored:], func(m jetstream.Message) bool { return m.Swap })
	if marker < 0 || stored > 0 && b.msgs[stored-1].Swap {
		return true, nil
	}
	wasPartial := b.partial
	b.msgs, b.partial = b.msgs[stored:stored+marker+1], true
	_, err = c.sendBatch(ctx, name, b)
	if err == nil || hasCode(err, codeWrongSequence) {
		return true, nil
	}
	if !wasPartial && errors.Is(err, jetstream.ErrStorageFull) {
		c.log.Warn("storage ran out in the middle of a batch; keep this host running until there is room, or those results are sent twice",
			"stream", name, "results", stored)
	}
	return false, err
}

// countStored returns how many of b's messages the stream holds. They are a prefix of b, at consecutive sequences.
func (c *Conn) countStored(ctx context.Context, name string, b *sentBatch) (int, error) {
	position := func(m jetstream.Message, err error) (int, error) {
		if errors.Is(err, jetstream.ErrNoMessage) {
			return 0, nil
		}
		if err != nil || m.Header.Get(batchIDHeader) != b.id {
			return 0, err
		}
		n, err := strconv.Atoi(m.Header.Get(batchSequenceHeader))
		return min(n, len(b.msgs)), err
	}
	m, err := c.Last(ctx, name, b.msgs[0].Subject)
	stored, err := position(m, err)
	if stored == 0 {
		return 0, err
	}
	before := m.Seq - uint64(stored)
	for most := len(b.msgs); stored < most; {
		middle := (stored + most + 1) / 2
		switch n, err := position(c.Next(ctx, name, ">", before+uint64(middle))); {
		case err != nil:
			return 0, err
		case n < middle:
			most = middle - 1
		default:
			stored = n
		}
	}
	return stored, nil
}
