package registry

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
)

func (s Store) put(ctx context.Context, key string, document any) error {
	_, err := s.Table.Broker.Publish(ctx, s.Table.Stream, jetstream.Message{Subject: s.Table.Subject(key), Data: store.Encode(document)})
	return err
}

// conflictPauses spaces out the tries of a write that keeps meeting someone else's.
func conflictPauses() *retry.Backoff {
	return retry.NewBackoff(time.Millisecond, 100*time.Millisecond)
}

// MakeRoom is the way on when JetStream's storage is full.
const MakeRoom = "make room by purging a stream, raising the limit, or deleting a pipeline, which frees its checkpoints"

// writeFailure words the failure of a write, and says whether it may have been stored all the same.
func writeFailure(step string, err error) error {
	switch {
	case errors.Is(err, jetstream.ErrStorageFull):
		return fmt.Errorf("%s: %w, so the request has had no effect: %s; then repeat it", step, jetstream.ErrStorageFull, MakeRoom)
	case errors.Is(err, jetstream.ErrRefused), errors.Is(err, jetstream.ErrDenied):
		return fmt.Errorf("%s: %w", step, err)
	}
	return fmt.Errorf("%s: %w; it may have been stored all the same", step, err)
}

func (s Store) remove(ctx context.Context, keys string) error {
	return s.Table.Broker.Purge(ctx, s.Table.Stream, s.Table.Subject(keys), 0)
}

// scan reads the documents whose keys match a filter, in the order in which they were written.
func scan[T any](ctx context.Context, table store.Table, keys string, version int) (documents []*T, err error) {
	for next := uint64(1); ; {
		m, err := table.Broker.Next(ctx, table.Stream, table.Subject(keys), next)
		if errors.Is(err, jetstream.ErrNoMessage) {
			return documents, nil
		}
		document := new(T)
		if err == nil {
			err = store.Decode(&m, version, document)
		}
		if err != nil {
			return nil, err
		}
		documents, next = append(documents, document), m.Seq+1
	}
}
