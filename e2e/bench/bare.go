package main

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// A bareConsumer has the stream delivered, in order and without acks, to a
// callback that only counts.
type bareConsumer func(ctx context.Context, c *harness.Client, count func()) error

// consumeBare returns the time of the faster consumer.
func (l *backlog) consumeBare(secure bool) time.Duration {
	client := l.connect(secure)
	defer client.NC.Close()
	var times []time.Duration
	for _, start := range []bareConsumer{consumePush, consumePull} {
		times = append(times, l.readBare(client, start, func(int) {}))
	}
	return slices.Min(times)
}

// readBare reads the bids, and calls progress with the count after each.
func (l *backlog) readBare(client *harness.Client, start bareConsumer, progress func(read int)) time.Duration {
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // its live heap is small, so the default collects often
	ctx, cancel := context.WithTimeout(l.Context(), harness.Timeout)
	defer cancel()
	done, read, began := make(chan time.Duration, 1), 0, time.Now()
	harness.Must(l, "start a consumer", start(ctx, client, func() {
		read++
		progress(read)
		if read == l.bids {
			done <- time.Since(began)
		}
	}))
	select {
	case took := <-done:
		return took
	case <-ctx.Done():
		l.Fatalf("a bare consumer did not get every event: %v", ctx.Err())
		return 0
	}
}

// copyBare reads the bids, and meanwhile writes so many messages in atomic batches. It sends a batch once it has read that batch's share.
func (l *backlog) copyBare(messages int) time.Duration {
	client := l.connect(false)
	defer client.NC.Close()
	w := l.newBareWriter(client)
	defer w.deleteStream()
	batches := (messages + defaultBatch - 1) / defaultBatch
	due, queued := make(chan int, batches), 0
	var writing errgroup.Group
	began := time.Now()
	writing.Go(func() error { return w.write(due, 1) })
	l.readBare(client, consumePull, func(read int) {
		for ; queued < batches && read*batches >= (queued+1)*l.bids; queued++ {
			due <- min(defaultBatch, messages-queued*defaultBatch)
		}
	})
	close(due)
	harness.Must(l, "write batches", writing.Wait())
	took := time.Since(began)
	w.check(messages)
	return took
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
	_, err = c.JS.CreatePushConsumer(ctx, bidStream, config)
	return err
}

// consumePull keeps two batches asked for, so that the server never waits.
func consumePull(ctx context.Context, c *harness.Client, count func()) error {
	const batch = 25_000
	consumer, err := c.JS.CreateConsumer(ctx, bidStream, bareConfig)
	if err != nil {
		return err
	}
	inbox, next := c.NC.NewInbox(), "$JS.API.CONSUMER.MSG.NEXT."+bidStream+"."+consumer.CachedInfo().Name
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
