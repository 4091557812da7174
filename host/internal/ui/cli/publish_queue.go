package cli

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/ui/api"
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
	api.Message
	size int64
}

func newMessageQueue() *messageQueue {
	return &messageQueue{capacity: semaphore.NewWeighted(queuedBytes), messages: make(chan queuedMessage, limit.PublishMessages)}
}

// add waits until the queue has capacity for m. It drops m if ctx ends first.
func (q *messageQueue) add(ctx context.Context, m api.Message, size int) {
	// Every message has a minimum weight, so that the semaphore blocks before the channel is full.
	weight := int64(min(max(size, queuedBytes/limit.PublishMessages+1), queuedBytes))
	if q.capacity.Acquire(ctx, weight) == nil {
		q.messages <- queuedMessage{m, weight}
	}
}

func (q *messageQueue) close(err error) {
	q.err = err
	close(q.messages)
}

// take waits for a message, and returns all that are queued. Once the queue is closed and empty, it returns no messages and the
// error that it was closed with.
func (q *messageQueue) take(ctx context.Context) (batch []api.Message, err error) {
	var taken int64
	for len(batch) == 0 || len(q.messages) > 0 {
		select {
		case m, open := <-q.messages:
			if !open {
				return nil, q.err
			}
			batch, taken = append(batch, m.Message), taken+m.size
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	q.capacity.Release(taken)
	return batch, nil
}
