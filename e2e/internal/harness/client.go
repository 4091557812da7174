package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A Client publishes and reads streams. It outlasts restarts of the broker.
type Client struct {
	NC *nats.Conn
	JS jetstream.JetStream
	t  T
}

// Connect opens a client that is closed when the test ends.
func Connect(t T, url string, opts ...nats.Option) *Client {
	t.Helper()
	if url == "" {
		t.Fatalf("connect: no URL") // the client would dial its default port
	}
	nc, err := nats.Connect(url, append([]nats.Option{
		nats.MaxReconnects(-1), nats.ReconnectWait(20 * time.Millisecond), nats.ReconnectJitter(0, 0), nats.Timeout(10 * time.Second),
	}, opts...)...)
	Must(t, "connect to "+url, err)
	t.Cleanup(nc.Close)
	js, err := jetstream.New(nc, jetstream.WithPublishAsyncTimeout(Timeout))
	Must(t, "open JetStream", err)
	return &Client{nc, js, t}
}

// retry repeats a request that a cluster drops while it has no leader.
func (c *Client) retry(step string, request func(context.Context) error) {
	c.t.Helper()
	Eventually(c.t, func() error {
		Must(c.t, step, c.t.Context().Err())
		ctx, cancel := context.WithTimeout(c.t.Context(), 2*time.Second)
		defer cancel()
		if err := request(ctx); err != nil {
			return fmt.Errorf("%s: %w", step, err)
		}
		return nil
	})
}

// CreateStream creates a stream, on files unless config says otherwise.
func (c *Client) CreateStream(config jetstream.StreamConfig) {
	c.t.Helper()
	c.retry("create stream "+config.Name, func(ctx context.Context) error {
		_, err := c.JS.CreateStream(ctx, config)
		return err
	})
}

// Info waits until the stream exists, and describes it.
func (c *Client) Info(stream string) (info *jetstream.StreamInfo) {
	c.t.Helper()
	c.retry("look up stream "+stream, func(ctx context.Context) error {
		s, err := c.JS.Stream(ctx, stream)
		if err == nil {
			info = s.CachedInfo()
		}
		return err
	})
	return info
}

// Publish stores the payloads under one subject, in order.
func (c *Client) Publish(subject string, payloads ...string) {
	c.t.Helper()
	c.PublishAll(func(yield func(*nats.Msg) bool) {
		for _, p := range payloads {
			if !yield(&nats.Msg{Subject: subject, Data: []byte(p)}) {
				return
			}
		}
	})
}

// PublishAll stores the messages in order, and fails unless each is acknowledged.
func (c *Client) PublishAll(msgs iter.Seq[*nats.Msg]) {
	c.t.Helper()
	const inFlight = 2000
	var pending []jetstream.PubAckFuture
	settle := func(leave int) {
		c.t.Helper()
		for ; len(pending) > leave; pending = pending[1:] {
			select {
			case <-pending[0].Ok():
			case err := <-pending[0].Err():
				c.t.Fatalf("publish to %s: %v", pending[0].Msg().Subject, err)
			}
		}
	}
	reached := false
	for m := range msgs {
		if !reached {
			c.publishFirst(m)
			reached = true
			continue
		}
		// A retry would put the message behind those sent after it.
		ack, err := c.JS.PublishMsgAsync(m, jetstream.WithRetryAttempts(0))
		if err != nil {
			c.t.Fatalf("publish to %s: %v", m.Subject, err)
		}
		pending = append(pending, ack)
		if len(pending) == inFlight {
			settle(inFlight / 2)
		}
	}
	settle(0)
}

// publishFirst waits for a stream to listen: in a cluster, a server hears of a new leader's subjects only after a while.
func (c *Client) publishFirst(m *nats.Msg) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), Timeout)
	defer cancel()
	const pause = 50 * time.Millisecond
	_, err := c.JS.PublishMsg(ctx, m, jetstream.WithRetryWait(pause), jetstream.WithRetryAttempts(int(Timeout/2/pause)))
	Must(c.t, "publish to "+m.Subject, err)
}

// A Message is a stored message.
type Message struct {
	Sequence uint64
	Time     time.Time
	Subject  string
	Header   nats.Header
	Data     string
}

// Read waits until the stream exists, and returns all that it holds under the
// subject filter (">" for everything).
func (c *Client) Read(stream, filter string) (msgs []Message) {
	c.t.Helper()
	c.retry("read stream "+stream, func(ctx context.Context) error {
		last, err := c.lastAtLeader(ctx, stream, filter)
		if err != nil {
			return err
		}
		consumer, err := c.JS.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{
			FilterSubject: filter, AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1,
		})
		if err != nil {
			return err
		}
		msgs, err = c.drain(consumer)
		if err == nil && last > 0 && (len(msgs) == 0 || msgs[len(msgs)-1].Sequence < last) {
			return fmt.Errorf("the consumer is on a replica that lacks message %d", last)
		}
		return err
	})
	return msgs
}

// lastAtLeader returns the sequence of the filter's last message in a cluster's stream, and otherwise 0.
// A consumer cannot tell it, since it may be placed on a replica that is still catching up.
func (c *Client) lastAtLeader(ctx context.Context, stream, filter string) (uint64, error) {
	if c.NC.ConnectedClusterName() == "" {
		return 0, nil
	}
	s, err := c.JS.Stream(ctx, stream)
	if err != nil || s.CachedInfo().Config.Replicas < 2 {
		return 0, err
	}
	m, err := s.GetLastMsgForSubject(ctx, filter)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return m.Sequence, nil
}

func (c *Client) drain(consumer jetstream.Consumer) ([]Message, error) {
	info := consumer.CachedInfo()
	defer c.JS.DeleteConsumer(c.t.Context(), info.Stream, info.Name) //nolint:errcheck // it also expires by itself
	var msgs []Message
	for left := info.NumPending; left > 0; {
		batch, err := consumer.FetchNoWait(2000)
		if err != nil {
			return nil, err
		}
		before := len(msgs)
		for m := range batch.Messages() {
			meta, err := m.Metadata()
			if err != nil {
				return nil, err
			}
			if meta.Sequence.Consumer != uint64(len(msgs))+1 {
				return nil, fmt.Errorf("delivery %d was lost", len(msgs)+1)
			}
			msgs = append(msgs, Message{meta.Sequence.Stream, meta.Timestamp, m.Subject(), m.Headers(), string(m.Data())})
			left = meta.NumPending
		}
		if len(msgs) == before {
			return nil, fmt.Errorf("%d messages did not come (%w)", left, cmp.Or(batch.Error(), nats.ErrTimeout))
		}
	}
	return msgs, nil
}

// Await is Read, once there are at least n messages.
func (c *Client) Await(stream, filter string, n int) (msgs []Message) {
	c.t.Helper()
	Eventually(c.t, func() error {
		msgs = c.Read(stream, filter)
		if len(msgs) < n {
			return fmt.Errorf("stream %s has %d messages under %s, want %d", stream, len(msgs), filter, n)
		}
		return nil
	})
	return msgs
}

// Count returns how many messages a stream holds on one subject, without reading them.
func (c *Client) Count(stream, subject string) (n int) {
	c.t.Helper()
	c.retry("count the messages of stream "+stream, func(ctx context.Context) error {
		s, err := c.JS.Stream(ctx, stream)
		if err != nil {
			return err
		}
		info, err := s.Info(ctx, jetstream.WithSubjectFilter(subject))
		if err == nil {
			n = int(info.State.Subjects[subject])
		}
		return err
	})
	return n
}
