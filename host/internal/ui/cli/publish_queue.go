package cli

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// queuedBytes is small enough to keep a request below the host's limit, however much JSON escaping expands the payloads. A larger
// message is sent in a request of its own.
const queuedBytes = 2 << 20

// messageQueue carries messages from one reader to one sender. It never holds more than fits in one request.
type messageQueue struct {
	capacity *semaphore.Weighted
	messages chan queuedMessage
	err      error // why it was closed
}

type queuedMessage struct {
	jetstream.Message
	records int
}

// weight has a minimum, so that the semaphore blocks before the channel is full.
func (m *queuedMessage) weight() int64 {
	return int64(min(max(m.Size(), queuedBytes/limit.PublishMessages+1), queuedBytes))
}

func newMessageQueue() *messageQueue {
	return &messageQueue{capacity: semaphore.NewWeighted(queuedBytes), messages: make(chan queuedMessage, limit.PublishMessages)}
}

// add waits until the queue has capacity for m. It drops m if ctx ends first.
func (q *messageQueue) add(ctx context.Context, m queuedMessage) {
	if q.capacity.Acquire(ctx, m.weight()) == nil {
		q.messages <- m
	}
}

func (q *messageQueue) close(err error) {
	q.err = err
	close(q.messages)
}

// take waits for a message, and returns all that are queued. Once the queue is closed and empty, it returns no messages and the
// error that it was closed with.
func (q *messageQueue) take(ctx context.Context) (batch []queuedMessage, err error) {
	var taken int64
	for len(batch) == 0 || len(q.messages) > 0 {
		select {
		case m, open := <-q.messages:
			if !open {
				return nil, q.err
			}
			batch, taken = append(batch, m), taken+m.weight()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	q.capacity.Release(taken)
	return batch, nil
}
