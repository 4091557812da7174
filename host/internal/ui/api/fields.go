package api

import (
	"context"
	"net/http"
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/tools/records"
)

func init() {
	groups = append(groups, func(r *router) {
		operation(r, "GET /v1/fields", "list-fields", "Name the fields that pipelines read on a subject", r.fields)
	})
}

// Fields lets a client turn CSV rows into the records that replay would make of them.
type Fields struct {
	Read     []string `json:"read,omitempty" doc:"As the pipelines spell them"`
	Verbatim []string `json:"verbatim,omitempty" doc:"Those that name things, and so are never numbers"`
}

type fieldsInput struct {
	Subject string `query:"subject" required:"true"`
	Stream  string `query:"stream" doc:"The stream that will take the subject, if none does yet"`
}

func (r *router) fields(ctx context.Context, in *fieldsInput) (*Fields, error) {
	if !isAdmin(ctx) {
		return nil, newProblem(http.StatusForbidden, "the fields come from plugin.config: use the admin token")
	}
	if err := spec.CheckPublish(in.Subject); err != nil {
		return nil, newProblem(http.StatusUnprocessableEntity, err.Error())
	}
	names, err := r.Conn.StreamsOn(ctx, in.Subject)
	if err != nil {
		return nil, err
	}
	taker := append(names, in.Stream)[0]
	reads := func(s spec.Source) bool {
		return s.Pipeline == "" && s.Stream == taker && (len(s.Subjects) == 0 || covered(s.Subjects, in.Subject))
	}
	var readers []*spec.Pipeline
	for _, placed := range r.Host.Pipelines() {
		if p := placed.PipelineOrStub(); slices.ContainsFunc(p.Sources, reads) {
			readers = append(readers, p)
		}
	}
	f := records.FieldsOfAll(readers)
	return &Fields{f.Possible, f.Verbatim}, nil
}

// Fields returns what the pipelines read on a subject, which newStream will take if no stream does.
func (c *Client) Fields(ctx context.Context, subject, newStream string) (records.Fields, error) {
	f, err := call[Fields](ctx, c, http.MethodGet, "/v1/fields"+query("subject", subject, "stream", newStream), nil)
	return records.Fields{Possible: f.Read, Verbatim: f.Verbatim}, err
}
