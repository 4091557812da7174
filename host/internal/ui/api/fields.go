package api

import (
	"context"
	"net/http"

	"github.com/wasmark/wasmark/host/internal/tools/records"
)

// Fields lets a client turn CSV rows into the records that replay would make of them.
type Fields struct {
	Read     []string `json:"read,omitempty" doc:"As the pipelines spell them"`
	Verbatim []string `json:"verbatim,omitempty" doc:"Those that name things, and so are never numbers"`
}

// Fields returns the fields that pipelines read on a subject. If no stream takes the subject yet, newStream names the stream that
// will.
func (c *Client) Fields(ctx context.Context, subject, newStream string) (records.Fields, error) {
	f, err := Call[Fields](ctx, c, http.MethodGet, "/v1/fields"+query("subject", subject, "stream", newStream), nil)
	return records.Fields{Possible: f.Read, Verbatim: f.Verbatim}, err
}
