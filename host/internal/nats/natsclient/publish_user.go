package natsclient

import (
	"context"

	"github.com/nats-io/nats.go"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// StreamsOn names the streams that take any of the subjects that match a filter.
func (c *Conn) StreamsOn(ctx context.Context, filter string) ([]string, error) {
	var reply struct {
		Streams []string `json:"streams"`
	}
	err := c.request(ctx, "STREAM.NAMES", map[string]string{"subject": filter}, &reply)
	return reply.Streams, err
}

// Store is [Conn.Publish] for a user's messages, to which it adds no header.
func (c *Conn) Store(ctx context.Context, msgs []jetstream.Message) error {
	_, err := c.exchange(ctx, "", msgs, func(int, *nats.Msg) bool { return true })
	return err
}
