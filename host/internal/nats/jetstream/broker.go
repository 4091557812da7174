// Package jetstream says what the host needs of JetStream, in plain types. Package natsclient implements it over NATS, and
// package jetstreamtest in memory.
package jetstream

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/wasmark/wasmark/abi"
)

// Broker is JetStream. Every read is answered by the stream's leader.
type Broker interface {
	Info(ctx context.Context, stream string) (Info, error)
	Create(ctx context.Context, c Config) error
	// Update sets a stream's subjects and the features that commits
	// need, and keeps the rest of its configuration.
	Update(ctx context.Context, c Config) error
	// Delete deletes a stream with all that it holds.
	Delete(ctx context.Context, stream string) error

	// Last returns the newest message on a subject.
	Last(ctx context.Context, stream, subject string) (Message, error)
	// Next returns the first message that matches filter, from sequence from on.
	Next(ctx context.Context, stream, filter string, from uint64) (Message, error)
	// Find is Next for a caller that does not need the message's content.
	Find(ctx context.Context, stream, filter string, from uint64) (StreamPosition, error)
	// Since finds the first message stored at or after a time.
	Since(ctx context.Context, stream string, t time.Time) (StreamPosition, error)
	// Consume delivers the messages that match any filter, or all of them when there is none, from sequence from on. It
	// skips removed messages without an error.
	Consume(ctx context.Context, stream string, filters []string, from uint64) (Consumer, error)

	// Publish stores each message on its own and returns the highest of their
	// sequences. After an error, any of them may be stored.
	Publish(ctx context.Context, stream string, msgs ...Message) (uint64, error)
	// PublishAtomic stores all the messages at consecutive sequences, or none of them.
	PublishAtomic(ctx context.Context, stream string, msgs []Message) (uint64, error)
	// TakesBatch reports whether PublishAtomic could store so many messages at once. It stores nothing. The subject must be one
	// of the stream's, and the stream must have taken a batch before.
	TakesBatch(ctx context.Context, stream, subject string, messages int) (bool, error)
	// Send hands messages to the broker and does not wait for them to be stored.
	Send(ctx context.Context, msgs []Message) error
	// Purge removes the messages that match filter and lie before a sequence. With 0, it removes all that match.
	Purge(ctx context.Context, stream, filter string, before uint64) error

	// Usage says how much file storage is used by the streams that share a limit with this one.
	Usage(ctx context.Context, stream string) (Usage, error)
}

// StreamPosition identifies a stored message. The sequence alone does not: a stream
// that has lost its newest messages gives their sequences to other ones.
type StreamPosition struct {
	Seq  uint64 `json:"seq"`
	Time int64  `json:"time"`
}

// Consumer is a running consumer.
type Consumer interface {
	// Read waits for at least one message. After an error the consumer can only be closed.
	Read(ctx context.Context) ([]Message, error)
	Close()
}

// A Broker's calls fail with these errors. After any other error from a write, the write may have happened, or may still
// happen.
var (
	ErrNoStream  = errors.New("the stream does not exist")
	ErrNoMessage = errors.New("no such message")
	ErrConflict  = errors.New("the write met another one")
	ErrRefused   = errors.New("the broker refused the write")
	ErrDenied    = errors.New("permission denied")
	ErrNoLeader  = errors.New("the stream may have no leader") // as during an election

	// These two say why a write was refused, and come with ErrRefused.
	ErrStorageFull   = errors.New("JetStream's storage is full") // the server's or the account's, not one stream's
	ErrBatchTooLarge = errors.New("the batch has too many messages")
)

// Message is a message to store, or a stored one.
type Message struct {
	Subject string
	Header  Header
	Data    []byte

	// Set on a stored message.
	Seq  uint64
	Time int64

	// Set on a message to store.
	ID     string // the stream drops a repeat within its duplicate window
	Swap   bool   // store it only if the subject's last sequence is After
	After  uint64
	Rollup bool // remove the subject's earlier messages
}

// Position returns where and when m was stored.
func (m *Message) Position() StreamPosition { return StreamPosition{Seq: m.Seq, Time: m.Time} }

// Size returns about how many bytes m's headers and data take on the wire.
func (m *Message) Size() int {
	n := len(m.Data)
	for _, f := range m.Header {
		n += len(f.Name) + len(f.Value) + len(": \r\n")
	}
	return n
}

// Header is a message's header fields. A stored message has them sorted by name.
type Header []Field

// Field is one header field.
type Field struct {
	Name, Value string
}

// Get returns the first value of a field, or "".
func (h Header) Get(name string) string {
	for _, f := range h {
		if f.Name == name {
			return f.Value
		}
	}
	return ""
}

// Append appends the fields in the form that a plugin's record has them.
func (h Header) Append(dst []byte) []byte {
	for _, f := range h {
		dst = (&abi.Header{Name: []byte(f.Name), Value: []byte(f.Value)}).Append(dst)
	}
	return dst
}

// Config is the part of a stream's configuration that the host sets.
type Config struct {
	Name        string
	Description string
	Subjects    []string
	Replicas    int  // in Create, 0 means three on a cluster and otherwise one
	Atomic      bool // allows atomic batches and roll-ups
	PerSubject  int64
	Ours        bool   // the host created it, and so may alter it
	Note        string // the host's own, in the stream's metadata; only with Ours
	MirrorOf    string // in Create, the stream that it mirrors
	AsBucket    bool   // in Create, it gets the settings of a key-value bucket
}

// Info describes a stream at one moment. Limits that are off are zero.
type Info struct {
	Config
	Retention   string // limits, interest or workqueue
	MaxAge      time.Duration
	MaxMsgs     int64
	MaxBytes    int64
	DiscardsNew bool // when full, it refuses messages and keeps the old ones
	Sparse      bool // its sequences have gaps by design: it is a mirror, or takes roll-ups or schedules
	Indirect    bool // it can hold other subjects than its own: it mirrors, sources or transforms
	MaxSize     int  // of one message, the server's own limit included
	CanAtomic   bool // the server is new enough for atomic batches

	Created int64
	Now     int64 // the leader's clock
	First   uint64
	Last    uint64
	Oldest  int64 // when the first message was stored
	Newest  int64 // when the message at Last was stored
	Msgs    uint64
	Bytes   uint64
	InSync  int // replicas that are up to date, the leader among them

	Mirror *Mirror // nil unless the stream is one
}

// Mirror says how well a mirror keeps up with its origin.
type Mirror struct {
	Origin  string
	Lag     uint64        // messages that it knows it lacks
	Silence time.Duration // how long ago it last heard from the origin; negative if it never has
}

// createdSkew allows for the clocks of the server that creates a stream and the one that stores in it.
const createdSkew = 10 * time.Second

// Is reports whether this is still the stream that was created at a time. Some
// servers report a later time after a restart, as does a stream restored from a
// backup; but no new stream holds messages from before it was made.
func (i *Info) Is(created int64) bool {
	return i.Created == created || i.Msgs > 0 && i.Oldest < i.Created-int64(createdSkew)
}

const privatePrefix = "_wasmark."

// IsPrivate reports whether a subject is one of the host's own.
func IsPrivate(subject string) bool { return strings.HasPrefix(subject, privatePrefix) }

// Private returns a subject of the host's own in a stream.
func Private(stream, rest string) string {
	return privatePrefix + stream + "." + rest
}
