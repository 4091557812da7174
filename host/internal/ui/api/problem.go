package api

import (
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// Problem is the body of every error reply, as in RFC 9457. For an error in a pipeline's spec, the location is a JSON Pointer into
// the spec, so it starts with a slash.
type Problem = huma.ErrorModel //nolint:errname // the RFC's word

func notInPipeline(fault *huma.ErrorDetail) bool { return !strings.HasPrefix(fault.Location, "/") }

const positionKey = "position"

// SpecFault returns the detail for an error in a pipeline's spec. If the error is at one byte of a string, the detail's value
// is {"position": N}.
func SpecFault(fault *spec.Error) *huma.ErrorDetail {
	detail := &huma.ErrorDetail{Location: fault.Pointer, Message: fault.Err.Error()}
	if fault.Position > 0 {
		detail.Value = map[string]int{positionKey: fault.Position}
	}
	return detail
}

// positionOf reads the position from a detail that was decoded from JSON, and returns 0 if it has none.
func positionOf(fault *huma.ErrorDetail) int {
	value, _ := fault.Value.(map[string]any)
	position, _ := value[positionKey].(float64)
	return int(position)
}
