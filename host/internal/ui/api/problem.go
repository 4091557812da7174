package api

import (
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

// Problem is the body of every error reply, as in RFC 9457. For an error in a pipeline's spec, the location is a JSON Pointer into
// the spec, so it starts with a slash.
type Problem = huma.ErrorModel //nolint:errname // the RFC's word

func notInPipeline(fault *huma.ErrorDetail) bool { return !strings.HasPrefix(fault.Location, "/") }
