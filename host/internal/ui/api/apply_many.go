package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// Applications is a request to apply several pipelines, in no fixed order. Each is accepted or refused by itself.
type Applications struct {
	Pipelines []NamedSpec `json:"pipelines"`
	DryRun    bool        `json:"dry_run,omitempty"`
}

// NamedSpec is the part of an [Application] that can be sent with others.
type NamedSpec struct {
	Name    string   `json:"name"`
	Spec    string   `json:"spec" doc:"One pipeline, as YAML"`
	Digest  string   `json:"digest,omitempty" doc:"If plugin.ref is a file: the digest of a module that was sent before"`
	Pending []string `json:"pending,omitempty" doc:"In a dry run: the source pipelines that would be applied first"`
}

// AppliedList answers Applications, in their order.
type AppliedList struct {
	Pipelines []AppliedOrRefused `json:"pipelines"`
}

// AppliedOrRefused has one of its fields.
type AppliedOrRefused struct {
	Applied *Applied `json:"applied,omitempty"`
	Problem *Problem `json:"problem,omitempty"`
}

// ApplyMany applies pipelines, of which files has the places, and calls each with what [Client.Apply] would return for each. It
// sends them one by one to a host of the first release.
func (c *Client) ApplyMany(ctx context.Context, files []*spec.File, a Applications, each func(*spec.File, *Applied, error)) error {
	list, err := Call[AppliedList](ctx, c, http.MethodPost, "/v1/pipelines", a)
	older := errors.Is(err, errOtherServer)
	if err == nil && len(list.Pipelines) != len(files) {
		err = fmt.Errorf("%s answers for %d pipelines, and was sent %d", c.base, len(list.Pipelines), len(files))
	}
	if err != nil && !older {
		return err
	}
	for i, f := range files {
		var applied *Applied
		switch sent := &a.Pipelines[i]; {
		case older:
			applied, err = c.Apply(ctx, f, Application{Digest: sent.Digest, DryRun: a.DryRun, Pending: sent.Pending})
		case list.Pipelines[i].Problem != nil:
			applied, err = inFile(f, nil, list.Pipelines[i].Problem)
		default:
			applied, err = inFile(f, list.Pipelines[i].Applied, nil)
		}
		each(f, applied, err)
	}
	return nil
}
