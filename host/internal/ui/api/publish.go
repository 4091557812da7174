package api

import (
	"context"
	"net/http"
	"strings"
)

// Publication is a request to store messages.
type Publication struct {
	Messages     []Message `json:"messages"`
	CreateStream string    `json:"create_stream,omitempty" doc:"The stream to create if none takes a subject"`
}

// Published says that JetStream has acknowledged every message.
type Published struct {
	Stored  map[string]int `json:"stored" doc:"How many, by stream"`
	Created []string       `json:"created,omitempty" doc:"The subjects with which create_stream was created"`
}

// IsBrokerHeader reports whether JetStream acts on a header.
func IsBrokerHeader(name string) bool { return strings.HasPrefix(strings.ToLower(name), "nats-") }

// Publish returns once JetStream has stored every message.
func (c *Client) Publish(ctx context.Context, p Publication) (*Published, error) {
	return Call[Published](ctx, c, http.MethodPost, "/v1/messages", p)
}
