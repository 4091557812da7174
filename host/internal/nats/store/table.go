// Package store keeps JSON documents and large objects in plain streams.
package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// Table keeps one JSON document under each key of a stream that holds one message per subject. The sequence of a
// document's message serves for compare-and-set.
type Table struct {
	Broker jetstream.Broker
	Stream string
}

// Subject returns where a key is stored.
func (t Table) Subject(key string) string { return jetstream.Private(t.Stream, key) }

// Get reads a document into v and returns its sequence, which is 0 if there is none.
func (t Table) Get(ctx context.Context, key string, version int, v any) (uint64, error) {
	m, err := t.Broker.Last(ctx, t.Stream, t.Subject(key))
	if errors.Is(err, jetstream.ErrNoMessage) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return m.Seq, Decode(&m, version, v)
}

// Swap stores v if the key's document is still at a sequence, and returns the new sequence.
func (t Table) Swap(ctx context.Context, key string, seq uint64, v any) (uint64, error) {
	return t.Broker.Publish(ctx, t.Stream, jetstream.Message{Subject: t.Subject(key), Data: Encode(v), Swap: true, After: seq})
}

// Encode returns a document's JSON. Documents are plain data, so a failure is a bug, and panics.
func Encode(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}

// Decode reads a stored document, whose "version" may be at most newest.
func Decode(m *jetstream.Message, newest int, v any) error {
	var head struct {
		Version int `json:"version"`
	}
	err := json.Unmarshal(m.Data, &head)
	switch {
	case err != nil:
	case head.Version > newest:
		return Newer(m.Subject, head.Version, newest)
	case head.Version < 1:
		err = errors.New("it has no version")
	default:
		err = json.Unmarshal(m.Data, v)
	}
	if err != nil {
		return &fatal.Error{
			Cause:  fmt.Sprintf("the message on %s was not written by Wasmark: %v", m.Subject, err),
			Remedy: "remove that message, keep other publishers off `_wasmark.>`, and run `wasmark resume NAME`",
		}
	}
	return nil
}

// Newer returns the fatal error for something stored in a format that this release does not know.
func Newer(what string, version, newest int) *fatal.Error {
	return &fatal.Error{
		Cause:  fmt.Sprintf("%s has format version %d, and this release reads up to %d", what, version, newest),
		Remedy: "upgrade this host",
	}
}
