package registry

import (
	"context"
	"errors"

	"github.com/wasmark/wasmark/host/internal/stream"
)

func (s Store) put(ctx context.Context, key string, document any) error {
	_, err := s.Table.Broker.Publish(ctx, s.Table.Stream, stream.Message{Subject: s.Table.Subject(key), Data: stream.Encode(document)})
	return err
}

func (s Store) remove(ctx context.Context, keys string) error {
	return s.Table.Broker.Purge(ctx, s.Table.Stream, s.Table.Subject(keys), 0)
}

// scan reads the documents whose keys match a filter, in the order in which they were written.
func scan[T any](ctx context.Context, table stream.Table, keys string, version int) (documents []*T, err error) {
	for next := uint64(1); ; {
		m, err := table.Broker.Next(ctx, table.Stream, table.Subject(keys), next)
		if errors.Is(err, stream.ErrNoMessage) {
			return documents, nil
		}
		document := new(T)
		if err == nil {
			err = stream.Decode(&m, version, document)
		}
		if err != nil {
			return nil, err
		}
		documents, next = append(documents, document), m.Seq+1
	}
}
