package api

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"
)

// Key is what a pipeline holds for one key.
type Key struct {
	Name           string          `json:"name"`
	Key            string          `json:"key"`
	Windows        []KeyWindow     `json:"windows" doc:"The open windows, in order of their end"`
	More           bool            `json:"more,omitempty" doc:"Later windows are left out"`
	FromCheckpoint bool            `json:"from_checkpoint,omitempty" doc:"No host runs the pipeline now, so these are from its checkpoint"`
	Newest         json.RawMessage `json:"newest,omitempty" doc:"The result that was sent last"`
	NewestUnknown  string          `json:"newest_unknown,omitempty" doc:"Why a result may have been sent although newest is missing"`
}

// KeyWindow is an open window with the value that it would give now.
type KeyWindow struct {
	Start   time.Time       `json:"start"`
	End     time.Time       `json:"end"`
	Fired   bool            `json:"fired,omitempty" doc:"It has fired, and is open only to late events"`
	Partial bool            `json:"partial,omitempty"`
	Value   json.RawMessage `json:"value,omitempty" doc:"Missing if the plugin gives no result for it, or has failed"`
	Failure string          `json:"failure,omitempty"`
}

// Key returns a key's open windows and its newest result.
func (c *Client) Key(ctx context.Context, name, key string) (*Key, error) {
	return Call[Key](ctx, c, http.MethodGet, pipelinePath(name, "/key?key="+url.QueryEscape(key)), nil)
}
