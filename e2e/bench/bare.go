package main

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// A bareConsumer has the stream delivered, in order and without acks, to a
// callback that only counts.
type bareConsumer struct {
	name  string
	start func(ctx context.Context, c *harness.Client, count func()) error
}

// The fastest of these is the ceiling.
var bareConsumers = []bareConsumer{{"push", consumePush}, {"pull", consumePull}}

// consumeBare reads the stream as serve does: from a server in the same process,
// over loopback TCP.
func (b *bench) consumeBare(dataDir string, c bareConsumer) time.Duration {
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // its live heap is small, so the default collects often
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: dataDir,
		NoSigs: true})
	harness.Must(b, "make a server", err)
	defer s.WaitForShutdown()
	defer s.Shutdown()
	s.Start()
	if !s.ReadyForConnections(harness.Timeout) {
		b.Fatalf("the server did not start")
	}
	client := harness.Connect(b, s.ClientURL())
	defer client.NC.Close()
	if stored := client.Info(eventStream).State.Msgs; stored != uint64(b.events) {
		b.Fatalf("the stream holds %d events, want %d", stored, b.events)
	}

	ctx, cancel := context.WithTimeout(b.Context(), harness.Timeout)
	defer cancel()
	done, left, began := make(chan time.Duration, 1), b.events, time.Now()
	harness.Must(b, "start a consumer", c.start(ctx, client, func() {
		left--
		if left == 0 {
			done <- time.Since(began)
		}
	}))
	select {
	case took := <-done:
		return took
	case <-ctx.Done():
		b.Fatalf("the bare %s consumer did not get every event: %v", c.name, ctx.Err())
		return 0
	}
}

func consumePush(ctx context.Context, c *harness.Client, count func()) error {
	inbox := c.NC.NewInbox()
	err := subscribe(c.NC, inbox, func(m *nats.Msg) {
		if len(m.Data) > 0 {
			count()
		} else if m.Reply != "" {
			_ = m.Respond(nil) // flow control; if this is lost, the run times out
		}
	})
	if err != nil {
		return err
	}
	config := bareConfig
	config.DeliverSubject, config.FlowControl, config.IdleHeartbeat = inbox, true, 5*time.Second
	_, err = c.JS.CreatePushConsumer(ctx, eventStream, config)
	return err
}

// consumePull keeps two batches asked for, so that the server never waits.
func consumePull(ctx context.Context, c *harness.Client, count func()) error {
	const batch = 25_000
	consumer, err := c.JS.CreateConsumer(ctx, eventStream, bareConfig)
	if err != nil {
		return err
	}
	inbox, next := c.NC.NewInbox(), "$JS.API.CONSUMER.MSG.NEXT."+eventStream+"."+consumer.CachedInfo().Name
	ask := func(n int) error { return c.NC.PublishRequest(next, inbox, fmt.Appendf(nil, `{"batch":%d}`, n)) }
	received := 0
	err = subscribe(c.NC, inbox, func(m *nats.Msg) {
		if len(m.Data) == 0 {
			return
		}
		count()
		received++
		if received%batch == 0 {
			_ = ask(batch) // if this is lost, the run times out
		}
	})
	if err != nil {
		return err
	}
	return ask(2 * batch)
}

var bareConfig = jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1}

func subscribe(nc *nats.Conn, subject string, handle nats.MsgHandler) error {
	sub, err := nc.Subscribe(subject, handle)
	if err != nil {
		return err
	}
	return sub.SetPendingLimits(-1, -1)
}
