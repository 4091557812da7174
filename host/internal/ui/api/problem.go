package api

import (
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

// Problem is the body of every failure, as in RFC 9457. The location of a
// fault in a pipeline is a JSON Pointer into it, and so starts with a slash.
type Problem = huma.ErrorModel //nolint:errname // the RFC's word

func notInPipeline(fault *huma.ErrorDetail) bool { return !strings.HasPrefix(fault.Location, "/") }
