package api

import (
	"context"
	"encoding/json"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

func init() {
	groups = append(groups, func(r *router) {
		operation(r, "GET /v1/schema", "get-schema", "Return the JSON Schema of a pipeline file", func(context.Context, *struct{}) (*json.RawMessage, error) {
			return new(json.RawMessage(spec.Schema)), nil
		})
	})
}
