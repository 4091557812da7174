package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// Objects keeps byte strings of any size in a stream, a chunk on each subject.
//
// JetStream's object store would do, but it keeps a tombstone for every name
// ever deleted and strands the chunks of an interrupted put. Checkpoints use
// each name once, and one purge here removes both kinds of leftover.
type Objects struct {
	Broker jetstream.Broker
	Stream string
}

// Object says where an object is. A put is not atomic, so this is handed out
// only once every chunk is stored.
type Object struct {
	Name   string `json:"name"`
	Chunks int    `json:"chunks"`
	First  uint64 `json:"first"` // no chunk has a lower sequence
}

// chunkBytes is half of the default message limit, to suit servers set lower.
const chunkBytes = 512 << 10

// Extent is a run of an object's chunks.
type Extent struct {
	Chunk  int `json:"chunk"` // the index of the first
	Chunks int `json:"chunks"`
}

// Put stores data. It may be repeated with the same name and data.
func (o Objects) Put(ctx context.Context, name string, data []byte) (Object, error) {
	object, _, err := o.PutParts(ctx, name, data)
	return object, err
}

// PutParts is Put for an object whose parts can be read alone. It also returns where each part is.
func (o Objects) PutParts(ctx context.Context, name string, parts ...[]byte) (Object, []Extent, error) {
	size := chunkBytes
	if slices.ContainsFunc(parts, func(part []byte) bool { return len(part) > 1<<10 }) {
		info, err := o.Broker.Info(ctx, o.Stream)
		if err != nil {
			return Object{}, nil, err
		}
		size = max(min(size, info.MaxSize/2), 1)
	}
	object, extents := Object{Name: name}, make([]Extent, len(parts))
	var previous uint64
	for i, part := range parts {
		extents[i].Chunk = object.Chunks
		for chunk := range slices.Chunk(part, size) {
			seq, err := o.Broker.Publish(ctx, o.Stream, jetstream.Message{Subject: o.subject(name, object.Chunks), Data: chunk})
			if err != nil {
				return Object{}, nil, fmt.Errorf("store in %s: %w", o.Stream, err)
			}
			if seq <= previous {
				return Object{}, nil, fmt.Errorf("store in %s: the stream has lost the chunks that were stored just before", o.Stream)
			}
			previous, object.First = seq, cmp.Or(object.First, seq)
			object.Chunks++
			extents[i].Chunks++
		}
	}
	return object, extents, nil
}

// Get reads an object. A missing chunk is [jetstream.ErrNoMessage].
func (o Objects) Get(ctx context.Context, object Object) ([]byte, error) {
	return o.GetPart(ctx, object, Extent{Chunks: object.Chunks})
}

// GetAll reads the chunks of an object up to the first that is missing. The caller has to check that this is the whole object.
func (o Objects) GetAll(ctx context.Context, name string) (data []byte, err error) {
	for i := 0; ; i++ {
		m, err := o.Broker.Last(ctx, o.Stream, o.subject(name, i))
		if errors.Is(err, jetstream.ErrNoMessage) {
			return data, nil
		} else if err != nil {
			return nil, err
		}
		data = append(data, m.Data...)
	}
}

// GetPart is Get for one of the parts that were given to [Objects.PutParts].
func (o Objects) GetPart(ctx context.Context, object Object, part Extent) ([]byte, error) {
	var data []byte
	for i := part.Chunk; i < part.Chunk+part.Chunks; i++ {
		m, err := o.Broker.Last(ctx, o.Stream, o.subject(object.Name, i))
		if errors.Is(err, jetstream.ErrNoMessage) {
			return nil, fmt.Errorf("chunk %d of %d: %w", i+1, object.Chunks, err)
		}
		if err != nil {
			return nil, err
		}
		data = append(data, m.Data...)
	}
	return data, nil
}

// Remove deletes the objects whose names start with the tokens of prefix and
// that were stored before a sequence.
func (o Objects) Remove(ctx context.Context, prefix string, before uint64) error {
	return o.purge(ctx, prefix+".>", before)
}

// RemoveListed is Remove for only those objects that [Objects.List] returns.
func (o Objects) RemoveListed(ctx context.Context, prefix string, before uint64) error {
	return o.purge(ctx, prefix+".*.*", before)
}

func (o Objects) purge(ctx context.Context, filter string, before uint64) error {
	if before <= 1 { // JetStream would take that for a purge of everything
		return nil
	}
	return o.Broker.Purge(ctx, o.Stream, jetstream.Private(o.Stream, filter), before)
}

func (o Objects) subject(name string, chunk int) string {
	return jetstream.Private(o.Stream, name+"."+strconv.Itoa(chunk))
}

// Delete removes one object, or what has been stored of it.
func (o Objects) Delete(ctx context.Context, name string) error {
	info, err := o.Broker.Info(ctx, o.Stream)
	if err != nil {
		return err
	}
	return o.Remove(ctx, name, info.Last+1)
}

// List returns the objects named by prefix and one more token, oldest first. It includes those whose put was cut short.
func (o Objects) List(ctx context.Context, prefix string) ([]Object, error) {
	var objects []Object
	for from := uint64(1); ; {
		first, err := o.Broker.Next(ctx, o.Stream, o.subject(prefix+".*", 0), from)
		if errors.Is(err, jetstream.ErrNoMessage) {
			return objects, nil
		}
		if err != nil {
			return nil, err
		}
		from = first.Seq + 1
		stem := strings.TrimSuffix(first.Subject, "0")
		last, err := o.Broker.Last(ctx, o.Stream, stem+"*")
		if err != nil {
			return nil, err
		}
		if index, err := strconv.Atoi(strings.TrimPrefix(last.Subject, stem)); err == nil {
			name := strings.TrimPrefix(strings.TrimSuffix(stem, "."), jetstream.Private(o.Stream, ""))
			objects = append(objects, Object{Name: name, Chunks: index + 1, First: first.Seq})
		}
	}
}

// Holds reports whether the stream still has an object's last chunk, which is
// the first to go when a stream loses its newest messages.
func (o Objects) Holds(ctx context.Context, object Object) (bool, error) {
	_, err := o.Broker.Find(ctx, o.Stream, o.subject(object.Name, object.Chunks-1), 1)
	if errors.Is(err, jetstream.ErrNoMessage) {
		return false, nil
	}
	return err == nil, err
}

// Lost reports whether an object went with the stream's newest messages, as in a power cut. An object that was removed on
// purpose is not lost. The object must have been stored before info was read.
func (o Objects) Lost(ctx context.Context, info *jetstream.Info, object Object) (bool, error) {
	if info.Last < object.First+uint64(object.Chunks-1) {
		return true, nil
	}
	if held, err := o.Holds(ctx, object); held || err != nil {
		return false, err
	}
	// A removal leaves the object's first sequence empty.
	found, err := o.Broker.Find(ctx, o.Stream, ">", object.First)
	if errors.Is(err, jetstream.ErrNoMessage) {
		return false, nil
	}
	return found.Seq == object.First, err
}
