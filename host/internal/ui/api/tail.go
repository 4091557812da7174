package api

import (
	"context"
	"errors"
	"net/http"
	"strconv"
)

// Tail says what to follow: a pipeline's output, or a stream, a subject or both.
type Tail struct {
	Pipeline string `query:"pipeline" pattern:"^[A-Za-z0-9][A-Za-z0-9_-]*$" patternDescription:"a pipeline's name: letters, digits, - and _" maxLength:"128"`
	Output   string `query:"output" enum:"results,late,rejected" default:"results"`
	Stream   string `query:"stream" doc:"Needs the admin token"`
	Subject  string `query:"subject" doc:"Needs the admin token; may hold wildcards"`
	From     string `query:"from" default:"start" doc:"start, now, or an arrival time in RFC 3339"`
	Count    uint64 `query:"count" doc:"End after this many messages"`
	NoFollow bool   `query:"no_follow" doc:"End with the last message that is stored now"`
}

// TailLine is one line of a tail's reply: either a message or the end marker. A reply without an end marker was cut off.
type TailLine struct {
	Message *Stored `json:"message,omitempty"`
	End     bool    `json:"end,omitempty"`
	Error   string  `json:"error,omitempty" doc:"With end: why it came early"`
}

// Tail follows messages. It calls begun once the host has fixed the start position, and then calls each for every message, until
// the tail ends or each returns an error.
func (c *Client) Tail(ctx context.Context, t Tail, begun func(), each func(*Stored) error) error {
	path := "/v1/messages" + query("pipeline", t.Pipeline, "output", t.Output, "stream", t.Stream, "subject", t.Subject,
		"from", t.From, "count", strconv.FormatUint(t.Count, 10), "no_follow", strconv.FormatBool(t.NoFollow))
	body, err := c.send(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	begun()
	return readLines(body, func(line *TailLine) (last bool, err error) {
		switch {
		case line.Error != "":
			err = errors.New(line.Error)
		case line.Message != nil:
			err = each(line.Message)
		}
		return line.End, err
	})
}
