package natsclient

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/host/internal/retry"
)

// consumerIdleTimeout is how long the server keeps a consumer that nobody pulls from.
const consumerIdleTimeout = 20 * time.Second

// createConsumer makes a pull consumer that is kept in memory, takes no
// acknowledgements and expires when it is left alone. config says what it delivers.
func (c *Conn) createConsumer(ctx context.Context, name string, config natsjs.ConsumerConfig) (made natsjs.ConsumerInfo, err error) {
	config.Name = "wasmark-" + rand.Text()[:12]
	config.AckPolicy, config.MemoryStorage, config.Replicas, config.InactiveThreshold = natsjs.AckNonePolicy, true, 1, consumerIdleTimeout
	for {
		err = c.request(ctx, "CONSUMER.CREATE."+name+"."+config.Name, map[string]any{"stream_name": name, "config": config}, &made)
		if hasCode(err, codeTooManyConsumers) {
			c.lookups.closeAll() // frees consumers for the caller's next try
		}
		if hasCode(err, codeLivesTooLong) && config.InactiveThreshold != 0 {
			config.InactiveThreshold = 0 // it then gets the stream's limit
			continue
		}
		// An account with tiered limits may allow no more single-replica consumers, but still allow some in the stream's own tier.
		if config.Replicas == 1 && (hasCode(err, codeNoTier) || hasCode(err, codeTooManyConsumers) && c.tiered) {
			if info, err := c.Info(ctx, name); err == nil && info.Replicas > 1 {
				config.Replicas = info.Replicas
				continue
			}
		}
		if err != nil {
			return made, fmt.Errorf("create a consumer: %w", err)
		}
		return made, nil
	}
}

// Pending counts the messages that match filter, from sequence from on, without
// reading them. JetStream tells that only of a consumer, so it creates one.
func (c *Conn) Pending(ctx context.Context, name, filter string, from uint64) (uint64, error) {
	made, err := c.createConsumer(ctx, name, natsjs.ConsumerConfig{
		DeliverPolicy: natsjs.DeliverByStartSequencePolicy, OptStartSeq: from, FilterSubjects: []string{filter},
	})
	if err != nil {
		return 0, err
	}
	_ = c.request(ctx, "CONSUMER.DELETE."+name+"."+made.Name, nil, nil) // it also expires by itself
	return made.NumPending, nil
}

// errNoConsumer is the status "no responders" to a pull.
var errNoConsumer = errors.New("the consumer is gone")

// untilConsumerAnswers repeats a new consumer's first pull until it is answered. On a cluster, the
// reply to creating a consumer can arrive before the consumer has subscribed to pulls. A pull is then
// answered with "no responders" or, if it came through a leaf node, silently dropped.
func untilConsumerAnswers(ctx context.Context, pull func(context.Context) error) error {
	pauses, timeout := retry.NewBackoff(time.Millisecond, 100*time.Millisecond), retry.NewBackoff(100*time.Millisecond, time.Second)
	for {
		attempt, cancel := context.WithTimeout(ctx, timeout.Next())
		err := pull(attempt)
		cancel()
		unheard := errors.Is(err, errNoConsumer) || errors.Is(err, context.DeadlineExceeded)
		if !unheard || pauses.Wait(ctx) != nil {
			return err
		}
	}
}

// consumerEnded returns the error for a status after which a consumer delivers nothing.
func consumerEnded(status nats.Header) error {
	if status.Get("Status") == "503" {
		return errNoConsumer
	}
	return fmt.Errorf("the consumer ended: %s %s", status.Get("Status"), status.Get("Description"))
}

// deleteConsumer does not wait for the answer, which goes to inbox. It fails
// only without a connection, and then the consumer expires by itself.
func (c *Conn) deleteConsumer(consumer, inbox string) {
	_ = c.NC.PublishRequest(c.APISubject("CONSUMER.DELETE."+consumer), inbox, nil)
}
