package broker

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// Pending counts the messages that match filter, from sequence from on, without
// reading them. JetStream tells that only of a consumer, so it creates one.
func (c *Conn) Pending(ctx context.Context, name, filter string, from uint64) (uint64, error) {
	config := jetstream.ConsumerConfig{
		Name:           "wasmark-" + rand.Text()[:12],
		DeliverPolicy:  jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:    from,
		AckPolicy:      jetstream.AckNonePolicy,
		FilterSubjects: []string{filter},
		Replicas:       1,
		MemoryStorage:  true,
	}
	consumer := name + "." + config.Name
	var made jetstream.ConsumerInfo
	if err := c.request(ctx, "CONSUMER.CREATE."+consumer, map[string]any{"stream_name": name, "config": config}, &made); err != nil {
		return 0, fmt.Errorf("create a consumer: %w", err)
	}
	_ = c.request(ctx, "CONSUMER.DELETE."+consumer, nil, nil) // it also expires by itself, as it is not durable
	return made.NumPending, nil
}
