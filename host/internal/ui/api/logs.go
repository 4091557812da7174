package api

import (
	"context"
	"net/http"
	"time"
)

// Logs is what a pipeline's plugin has printed.
type Logs struct {
	Entries  []LogEntry `json:"entries" doc:"Oldest first"`
	Position string     `json:"position" doc:"Send it as after, to get only later entries"`
	Silent   []string   `json:"silent,omitempty" doc:"The hosts that did not answer"`
}

// LogEntry is a line, a warning, or a panic with its stack trace.
type LogEntry struct {
	Time    time.Time `json:"time"`
	Host    string    `json:"host"`
	Kind    string    `json:"kind" enum:"stdout,stderr,warning,panic"`
	Text    string    `json:"text"`
	Dropped int64     `json:"dropped,omitempty" doc:"The lines before this one that passed the limit on their rate"`
}

// Logs returns the entries after the position of an earlier reply, or all that are kept if that is empty.
func (c *Client) Logs(ctx context.Context, name, after string) (*Logs, error) {
	return Call[Logs](ctx, c, http.MethodGet, pipelinePath(name, "/logs")+query("after", after), nil)
}
