package api

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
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

// Publish returns once JetStream has stored every message. createStream is as in [Publication].
func (c *Client) Publish(ctx context.Context, createStream string, messages []jetstream.Message) (*Published, error) {
	const path = "/v1/messages"
	response, err := c.do(ctx, &c.http, http.MethodPost, path, FramesType, bytes.NewReader(appendFrames(nil, createStream, messages)))
	if p, ok := errors.AsType[*Problem](err); ok && p.Status == http.StatusUnsupportedMediaType { // a host of the first release
		publication := Publication{CreateStream: createStream}
		for i := range messages {
			publication.Messages = append(publication.Messages, MessageOf(&messages[i]))
		}
		return Call[Published](ctx, c, http.MethodPost, path, publication)
	} else if err != nil {
		return &Published{}, err
	}
	defer response.Body.Close()
	return decode[Published](c, response.Body)
}

// FramesType is the media type in which the command sends a [Publication], because JSON that holds JSON takes longer to decode than
// to store. The body is a frame with CreateStream, and then an [abi.Record] for each message.
const FramesType = "application/vnd.wasmark.frames.v1"

func appendFrames(dst []byte, createStream string, messages []jetstream.Message) []byte {
	size := 0
	for i := range messages {
		size += messages[i].Size() + len(messages[i].Subject) + 64 // about what its frames add
	}
	dst = abi.AppendFrame(slices.Grow(dst, size), []byte(createStream))
	for i := range messages {
		record := RecordOf(&messages[i])
		dst = record.Append(dst)
	}
	return dst
}

// ReadFrames decodes a body of [FramesType], and reports whether it is well formed. The messages refer to body.
func ReadFrames(body []byte) (createStream string, messages []jetstream.Message, ok bool) {
	name, body, ok := abi.Next(body)
	for ok && len(body) > 0 && len(messages) <= limit.PublishMessages {
		var frame []byte
		var record abi.Record
		frame, body, ok = abi.Next(body)
		ok = ok && record.Decode(frame)
		messages = append(messages, jetstream.Message{Subject: string(record.Subject), Header: HeaderOf(&record), Data: record.Payload})
	}
	return string(name), messages, ok
}
