package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const (
	bareStream = "BARE"
	// defaultBatch is the most messages that a server takes in an atomic batch, unless it is set to take more.
	defaultBatch = 1000
	// bareResult has the size of a result of bidsPerAuction.
	bareResult = `{"pipeline":"bids-per-auction","key":"123456","start":"2025-06-15T15:06:30Z","end":"2025-06-15T15:06:40Z",` +
		`"timing":"on_time","generation":1,"revision":0,"final":true,"value":{"bids":7}}`
)

// A bareWriter stores copies of one result in atomic batches, with no headers but those of the batch.
type bareWriter struct {
	*bench
	client  *harness.Client
	batches int
}

func (b *bench) newBareWriter(client *harness.Client) *bareWriter {
	client.CreateStream(jetstream.StreamConfig{Name: bareStream, AllowAtomicPublish: true})
	return &bareWriter{bench: b, client: client}
}

func (w *bareWriter) deleteStream() { w.client.DeleteStream(bareStream) }

// send sends a batch, and does not wait for the answer.
func (w *bareWriter) send(size int) (jetstream.PubAckFuture, error) {
	w.batches++
	m := &nats.Msg{Subject: bareStream, Header: nats.Header{"Nats-Batch-Id": {strconv.Itoa(w.batches)}}, Data: []byte(bareResult)}
	for i := 1; i < size; i++ {
		m.Header.Set("Nats-Batch-Sequence", strconv.Itoa(i))
		if err := w.client.NC.PublishMsg(m); err != nil {
			return nil, err
		}
	}
	m.Header.Set("Nats-Batch-Sequence", strconv.Itoa(size))
	m.Header.Set("Nats-Batch-Commit", "1")
	return w.client.JS.PublishMsgAsync(m)
}

func awaitAck(ack jetstream.PubAckFuture) error {
	select {
	case <-ack.Ok():
		return nil
	case err := <-ack.Err():
		return err
	}
}

// write sends a batch of each size that it receives, with so many of them under way at once.
func (w *bareWriter) write(sizes <-chan int, atOnce int) (err error) {
	var acks []jetstream.PubAckFuture
	for size := range sizes {
		ack, err := w.send(size)
		acks = append(acks, ack)
		if err == nil && len(acks) == atOnce {
			err, acks = awaitAck(acks[0]), acks[1:]
		}
		if err != nil {
			return err
		}
	}
	for _, ack := range acks {
		err = errors.Join(err, awaitAck(ack))
	}
	return err
}

func (w *bareWriter) check(messages int) {
	if stored := w.client.Info(bareStream).State.Msgs; stored != uint64(messages) {
		w.Fatalf("the bare writer has stored %d messages, want %d", stored, messages)
	}
}

// measureBatches finds the broker's own limit: how fast it stores atomic batches of a client that does nothing else.
func measureBatches(b *bench) {
	const messages, large = 500_000, 10 * defaultBatch
	server := harness.NATS(b, fmt.Sprintf("jetstream {store_dir: data, limits {batch {max_msgs: %d}}}", large))
	defer server.Kill()
	client := harness.Connect(b, server.URL())
	defer client.NC.Close()
	rate := func(size, atOnce int) figure {
		w := b.newBareWriter(client)
		defer w.deleteStream()
		sizes := make(chan int, messages/size)
		for range cap(sizes) {
			sizes <- size
		}
		close(sizes)
		b.settle()
		began := time.Now()
		harness.Must(b, "write batches", w.write(sizes, atOnce))
		f := figure{messages / time.Since(began).Seconds(), "messages/s"}
		w.check(messages)
		b.Logf("batches of %d, %d at once: %s", size, atOnce, f)
		return f
	}
	for _, way := range []struct {
		work         string
		size, atOnce int
	}{{"two under way at once", defaultBatch, 2}, {"of 10,000 messages", large, 1}} {
		var these, plain []figure
		for range b.runs {
			these, plain = append(these, rate(way.size, way.atOnce)), append(plain, rate(defaultBatch, 1))
		}
		b.addPairs("A bare writer's atomic batches, "+way.work, these, "batches of 1,000, one at a time", plain)
	}
}
