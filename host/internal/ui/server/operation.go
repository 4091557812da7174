package server

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// uploadTimeout limits the time for reading a request's body.
const uploadTimeout = 5 * time.Minute

func newOperation(route, id, summary string) huma.Operation {
	method, path, _ := strings.Cut(route, " ")
	return huma.Operation{
		OperationID: id, Method: method, Path: path, Summary: summary, MaxBodyBytes: limit.RequestBytes, BodyReadTimeout: uploadTimeout,
	}
}

// register adds a documented route. It refuses a request for a pipeline that is outside the caller's scope, and has [problem]
// turn the handler's error into a status.
func register[In, Out any](r *router, op huma.Operation, handle func(context.Context, *In) (*Out, error)) {
	huma.Register(r.api, op, func(ctx context.Context, in *In) (out *Out, err error) {
		if named, ok := any(in).(interface{ existingPipeline() string }); ok {
			err = r.checkPipeline(ctx, named.existingPipeline())
		}
		if err == nil {
			out, err = handle(ctx, in)
		}
		if err != nil {
			return nil, problem(err)
		}
		return out, nil
	})
}

type reply[T any] struct{ Body *T }

// operation registers a route, given as "METHOD /path", whose handler returns the body of the reply. The checks run before the
// request is read.
func operation[In, Out any](r *router, route, id, summary string, handle func(context.Context, *In) (*Out, error),
	checks ...func(huma.Context, func(huma.Context)),
) {
	op := newOperation(route, id, summary)
	op.Middlewares = checks
	register(r, op, func(ctx context.Context, in *In) (*reply[Out], error) {
		ctx, cancel := context.WithTimeout(ctx, api.RequestTimeout)
		defer cancel()
		out, err := handle(ctx, in)
		return &reply[Out]{out}, err
	})
}

const ndjson = "application/x-ndjson"

// lineWriter writes a reply of JSON lines. Its context also ends when the server starts to close.
type lineWriter func(ctx context.Context, lines *json.Encoder, flush func())

// linesOperation registers a route whose reply is a stream of Lines. The handler checks the request, and returns what writes them.
func linesOperation[Line, In any](r *router, route, id, summary string, handle func(context.Context, *In) (lineWriter, error)) {
	op := newOperation(route, id, summary)
	op.Responses = map[string]*huma.Response{
		"200": {Description: "One object a line", Content: map[string]*huma.MediaType{ndjson: {Schema: schemaOf[Line](r)}}},
	}
	register(r, op, func(ctx context.Context, in *In) (*huma.StreamResponse, error) {
		write, err := handle(ctx, in)
		return &huma.StreamResponse{Body: func(hc huma.Context) {
			ctx, cancel := untilClose(hc.Context())
			defer cancel()
			hc.SetHeader("Content-Type", ndjson)
			w := hc.BodyWriter()
			lines := json.NewEncoder(w)
			lines.SetEscapeHTML(false)
			write(ctx, lines, w.(http.Flusher).Flush)
		}}, err
	})
}

func schemaOf[T any](r *router) *huma.Schema {
	return r.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")
}
