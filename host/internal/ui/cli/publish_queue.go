package cli

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// queuedBytes keeps a request below the limit, however its payloads are escaped. A larger message goes alone.
const queuedBytes = 2 << 20

// messageQueue carries messages from one reader to one sender, and holds no more than a request may.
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

// add waits for room, or drops m when ctx ends.
func (q *messageQueue) add(ctx context.Context, m api.Message, size int) {
	// No message counts for less than its share, so the channel never fills.
	weight := int64(min(max(size, queuedBytes/limit.PublishMessages+1), queuedBytes))
	if q.capacity.Acquire(ctx, weight) == nil {
		q.messages <- queuedMessage{m, weight}
	}
}

func (q *messageQueue) close(err error) {
	q.err = err
	close(q.messages)
}

// take waits for a message and returns all that there are, or none and why the queue was closed.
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
