package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
)

// Put stores a document under a key, whatever the key holds now.
func (t Table) Put(ctx context.Context, key string, document any) error {
	_, err := t.Broker.Publish(ctx, t.Stream, jetstream.Message{Subject: t.Subject(key), Data: Encode(document)})
	return err
}

// ConflictBackoff returns the pauses between the attempts of a write that keeps conflicting with other writes.
func ConflictBackoff() *retry.Backoff {
	return retry.NewBackoff(time.Millisecond, 100*time.Millisecond)
}

// StorageFullRemedy tells the user what to do when JetStream's storage is full.
const StorageFullRemedy = "make room by purging a stream, raising the limit, or deleting a pipeline, which frees its checkpoints"

// WriteError describes a failed write, and says whether it may have been stored all the same.
func WriteError(step string, err error) error {
	switch {
	case errors.Is(err, jetstream.ErrStorageFull):
		return fmt.Errorf("%s: %w, so the request has had no effect: %s; then repeat it", step, jetstream.ErrStorageFull, StorageFullRemedy)
	case errors.Is(err, jetstream.ErrRefused), errors.Is(err, jetstream.ErrDenied):
		return fmt.Errorf("%s: %w", step, err)
	}
	return fmt.Errorf("%s: %w; it may have been stored all the same", step, err)
}

// Remove deletes the documents whose keys match a filter.
func (t Table) Remove(ctx context.Context, keys string) error {
	return t.Broker.Purge(ctx, t.Stream, t.Subject(keys), 0)
}

// Scan reads the documents whose keys match a filter, in the order in which they were written.
func Scan[T any](ctx context.Context, table Table, keys string, version int) (documents []*T, err error) {
	for next := uint64(1); ; {
		m, err := table.Broker.Next(ctx, table.Stream, table.Subject(keys), next)
		if errors.Is(err, jetstream.ErrNoMessage) {
			return documents, nil
		}
		document := new(T)
		if err == nil {
			err = Decode(&m, version, document)
		}
		if err != nil {
			return nil, err
		}
		documents, next = append(documents, document), m.Seq+1
	}
}

// Keys returns the keys that match a filter, sorted. It ends even while the documents keep being written: one that is written
// again moves to the end of the stream, so it reads on only for as long as it finds new keys there.
func (t Table) Keys(ctx context.Context, filter string) ([]string, error) {
	found := map[string]bool{}
	for next, known := uint64(1), -1; len(found) > known; {
		known = len(found)
		info, err := t.Broker.Info(ctx, t.Stream)
		if err != nil {
			return nil, err
		}
		for next <= info.Last {
			m, err := t.Broker.Next(ctx, t.Stream, t.Subject(filter), next)
			if errors.Is(err, jetstream.ErrNoMessage) {
				return slices.Sorted(maps.Keys(found)), nil
			} else if err != nil {
				return nil, err
			}
			found[strings.TrimPrefix(m.Subject, t.Subject(""))], next = true, m.Seq+1
		}
	}
	return slices.Sorted(maps.Keys(found)), nil
}
