package jetstreamtest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// MaxBatch is the most messages that an atomic batch may have. It is far below the real limit, so that small tests reach it.
const MaxBatch = 12

// ErrTimeout is for an [Interceptor] to return when it loses a request or a reply.
var ErrTimeout = errors.New("no answer")

// An Interceptor stands between a client and the server, and injects faults. It may run the call now, later or never, but
// only once. It may return nil only if the call did. With stale set, Last answers as a deposed leader would.
type Interceptor func(ctx context.Context, call func(stale bool) error) error

// Client is one host's connection to a [Server]. It implements [jetstream.Broker].
type Client struct {
	server    *Server
	intercept Interceptor
}

// Client returns a connection whose every request passes through intercept. With nil, it has no faults.
func (s *Server) Client(intercept Interceptor) Client {
	if intercept == nil {
		intercept = func(_ context.Context, call func(bool) error) error { return call(false) }
	}
	return Client{s, intercept}
}

// request passes a call through the interceptor. The result comes by channel, because the call may run after request has returned.
func request[T any](ctx context.Context, c Client, call func(stale bool) (T, error)) (T, error) {
	results := make(chan T, 1)
	err := c.intercept(ctx, func(stale bool) error {
		result, err := call(stale)
		results <- result
		return err
	})
	if err != nil {
		var zero T
		return zero, err
	}
	return <-results, nil
}

// requestOn is request for a call that needs a stream and the server's lock.
func requestOn[T any](ctx context.Context, c Client, name string, call func(st *Stream, stale bool) (T, error)) (T, error) {
	return request(ctx, c, func(stale bool) (result T, err error) {
		err = c.server.withStream(name, func(st *Stream) error {
			result, err = call(st, stale)
			return err
		})
		return result, err
	})
}

func (c Client) change(ctx context.Context, name string, change func(*Stream)) error {
	_, err := requestOn(ctx, c, name, func(st *Stream, _ bool) (struct{}, error) {
		change(st)
		return struct{}{}, nil
	})
	return err
}

func (c Client) first(ctx context.Context, name string, match func(jetstream.Message) bool) (jetstream.Message, error) {
	return requestOn(ctx, c, name, func(st *Stream, _ bool) (jetstream.Message, error) {
		if i := slices.IndexFunc(st.Messages, match); i >= 0 {
			return st.Messages[i], nil
		}
		return jetstream.Message{}, jetstream.ErrNoMessage
	})
}

// Info describes a stream. It counts the bytes only if storage is limited, because that is slow.
func (c Client) Info(ctx context.Context, name string) (jetstream.Info, error) {
	return requestOn(ctx, c, name, func(st *Stream, _ bool) (jetstream.Info, error) {
		last := uint64(len(st.History))
		info := jetstream.Info{
			Config: st.Config, Retention: "limits", MaxSize: 1 << 20, CanAtomic: true, InSync: 1, Sparse: st.Config.Atomic,
			Created: st.Created, Now: time.Now().UnixNano(), First: last + 1, Last: last, Msgs: uint64(len(st.Messages)),
		}
		info.Replicas = 1
		if len(st.Messages) > 0 {
			info.First, info.Oldest = st.Messages[0].Seq, st.Messages[0].Time
		}
		if last > 0 {
			info.Newest = st.History[last-1].Time
		}
		if c.server.storageLimit > 0 {
			info.Bytes = uint64(sizeOf(st.Messages))
		}
		if st.describe != nil {
			st.describe(&info)
		}
		return info, nil
	})
}

// Create adds a stream, unless there is one of that name.
func (c Client) Create(ctx context.Context, config jetstream.Config) error {
	return c.intercept(ctx, func(bool) error {
		c.server.Create(config)
		return nil
	})
}

// Delete deletes a stream.
func (c Client) Delete(ctx context.Context, name string) error {
	return c.intercept(ctx, func(bool) error {
		c.server.Delete(name)
		return nil
	})
}

// Update adds subjects and features to a stream.
func (c Client) Update(ctx context.Context, config jetstream.Config) error {
	return c.change(ctx, config.Name, func(st *Stream) {
		st.Config.Subjects = subject.Disjoint(slices.Concat(st.Config.Subjects, config.Subjects))
		st.Config.Atomic = st.Config.Atomic || config.Atomic
	})
}

// Last returns the newest message on a subject, or the one before it if the read is stale. A chunk of a
// checkpoint is never read stale, because the chunk would seem to be missing and the checkpoint damaged.
func (c Client) Last(ctx context.Context, name, subj string) (jetstream.Message, error) {
	return requestOn(ctx, c, name, func(st *Stream, stale bool) (jetstream.Message, error) {
		m, err := lastOn(st.Messages, subj)
		if err == nil && stale && !strings.Contains(subj, ".checkpoint.") {
			return lastOn(st.History[:m.Seq-1], subj)
		}
		return m, err
	})
}

// Next returns the first message that matches filter, from a sequence on.
func (c Client) Next(ctx context.Context, name, filter string, from uint64) (jetstream.Message, error) {
	return c.first(ctx, name, func(m jetstream.Message) bool { return m.Seq >= from && subject.Covers(filter, m.Subject) })
}

// Find returns the position of the message that Next would return.
func (c Client) Find(ctx context.Context, name, filter string, from uint64) (jetstream.StreamPosition, error) {
	m, err := c.Next(ctx, name, filter, from)
	return m.Position(), err
}

// Since finds the first message stored at or after a time.
func (c Client) Since(ctx context.Context, name string, t time.Time) (jetstream.StreamPosition, error) {
	m, err := c.first(ctx, name, func(m jetstream.Message) bool { return m.Time >= t.UnixNano() })
	return m.Position(), err
}

// Usage returns the bytes of all streams together.
func (c Client) Usage(ctx context.Context, name string) (jetstream.Usage, error) {
	return requestOn(ctx, c, name, func(*Stream, bool) (jetstream.Usage, error) {
		usage := jetstream.Usage{Used: c.server.usedBytes()}
		if !c.server.limitHidden {
			usage.Limit = c.server.storageLimit
		}
		return usage, nil
	})
}

// Publish sends the messages in two requests or more, so that a fault can leave only some of them stored.
func (c Client) Publish(ctx context.Context, name string, msgs ...jetstream.Message) (seq uint64, err error) {
	for part := range slices.Chunk(msgs, min(max((len(msgs)+1)/2, 1), MaxBatch)) {
		last, err := c.PublishAtomic(ctx, name, part)
		if err != nil {
			return 0, err
		}
		seq = max(seq, last)
	}
	return seq, nil
}

// PublishAtomic stores all the messages or none.
func (c Client) PublishAtomic(ctx context.Context, name string, msgs []jetstream.Message) (uint64, error) {
	return request(ctx, c, func(bool) (uint64, error) {
		if len(msgs) > MaxBatch {
			return 0, errors.Join(jetstream.ErrRefused, jetstream.ErrBatchTooLarge)
		}
		return c.server.Append(name, msgs...)
	})
}

// TakesBatch reports whether a batch is within [MaxBatch].
func (c Client) TakesBatch(_ context.Context, _, _ string, messages int) (bool, error) {
	return messages <= MaxBatch, nil
}

// Send stores each message in the stream that takes its subject, and drops it if none does.
func (c Client) Send(ctx context.Context, msgs []jetstream.Message) error {
	return c.intercept(ctx, func(bool) error {
		for _, m := range msgs {
			if _, err := c.server.Append(c.server.streamOf(m.Subject), m); err != nil && !errors.Is(err, jetstream.ErrNoStream) {
				return err
			}
		}
		return nil
	})
}

// Purge removes the messages that match filter and lie before a sequence. With 0, it removes all that match.
func (c Client) Purge(ctx context.Context, name, filter string, before uint64) error {
	return c.change(ctx, name, func(st *Stream) {
		st.Messages = slices.DeleteFunc(st.Messages, func(m jetstream.Message) bool {
			return (before == 0 || m.Seq < before) && subject.Covers(filter, m.Subject)
		})
	})
}

// Consume starts a consumer.
func (c Client) Consume(ctx context.Context, name string, filters []string, from uint64) (jetstream.Consumer, error) {
	return requestOn(ctx, c, name, func(st *Stream, _ bool) (jetstream.Consumer, error) {
		return &consumer{client: c, name: name, stream: st, restores: st.restores, filters: filters, from: from}, nil
	})
}

// maxRead is the most messages that one Read returns.
const maxRead = 5

type consumer struct {
	client   Client
	name     string
	stream   *Stream
	restores int
	filters  []string
	from     uint64
}

func (c *consumer) Read(ctx context.Context) ([]jetstream.Message, error) {
	for {
		var msgs []jetstream.Message
		var changed chan struct{}
		err := c.client.server.withStream(c.name, func(st *Stream) error {
			if st != c.stream || st.restores != c.restores {
				return errors.New("the consumer is gone")
			}
			changed = c.client.server.changed
			for _, m := range st.Messages {
				if m.Seq >= c.from && len(msgs) < maxRead && (len(c.filters) == 0 || matchesAny(c.filters, m.Subject)) {
					msgs, c.from = append(msgs, m), m.Seq+1
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		if len(msgs) > 0 {
			return request(ctx, c.client, func(bool) ([]jetstream.Message, error) { return msgs, nil })
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (*consumer) Close() {}
