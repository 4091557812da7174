// Postgres is an example consumer, which keeps the results of pipelines in a PostgreSQL table.
//
//	DATABASE_URL=postgres://localhost/shop NATS_URL=nats://localhost:4222 go run ./configs/postgres RESULTS 'results.orders.*'
//
// It stores its position in the transaction that stores the results, so each counts once, whatever crashes. It exits at any
// error; start it again, and it goes on.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// batchMessages is the most that one transaction takes.
const batchMessages = 500

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: postgres STREAM SUBJECTS")
	}
	log.Fatal(run(context.Background(), os.Args[1], os.Args[2]))
}

func run(ctx context.Context, stream, subjects string) error {
	db, err := pgx.Connect(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	defer db.Close(ctx)
	t := &table{db: db, stream: stream, subjects: subjects}
	if err := t.open(ctx); err != nil {
		return fmt.Errorf("prepare the tables: %w", err)
	}
	nc, err := nats.Connect(os.Getenv("NATS_URL"), nats.MaxReconnects(-1))
	if err != nil {
		return err
	}
	defer nc.Close()
	consumer, err := consumerAfter(ctx, nc, t)
	if err != nil {
		return fmt.Errorf("read stream %s: %w", stream, err)
	}
	messages := make(chan jetstream.Msg, batchMessages)
	consuming, err := consumer.Consume(func(m jetstream.Msg) { messages <- m })
	if err != nil {
		return err
	}
	log.Printf("reading %s after sequence %d", stream, t.position)
	for closed := consuming.Closed(); ; {
		select {
		case <-closed:
			return errors.New("the consumer has ended")
		case first := <-messages:
			batch := []jetstream.Msg{first}
			for len(batch) < batchMessages && len(messages) > 0 {
				batch = append(batch, <-messages)
			}
			if err := t.store(ctx, batch); err != nil {
				return fmt.Errorf("store results: %w", err)
			}
		}
	}
}

// consumerAfter returns a consumer that keeps no position of its own, and needs no acknowledgements.
func consumerAfter(ctx context.Context, nc *nats.Conn, t *table) (jetstream.Consumer, error) {
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	stream, err := js.Stream(ctx, t.stream)
	if err != nil {
		return nil, err
	}
	if last := stream.CachedInfo().State.LastSeq; last < t.position {
		return nil, fmt.Errorf("it ends at sequence %d, and the table has read to %d: "+
			"delete its row of wasmark_positions to read it again", last, t.position)
	}
	return stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
		FilterSubjects: []string{t.subjects}, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: t.position + 1,
	})
}
