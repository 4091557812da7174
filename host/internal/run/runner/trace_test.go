package runner

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

type spanWithAttributes struct {
	noop.Span
	attributes []attribute.KeyValue
}

func (s *spanWithAttributes) SetAttributes(more ...attribute.KeyValue) {
	s.attributes = append(s.attributes, more...)
}

func TestOnlyAFailedSpanHasAnErrorType(t *testing.T) {
	for err, want := range map[error]string{
		nil: "",
		fmt.Errorf("add: %w", &sandbox.BrokenError{Err: errors.New("trapped")}): "plugin_broken",
		fmt.Errorf("commit: %w", fatal.ErrFenced):                               "fenced",
		&fatal.Error{Cause: "the sink went back"}:                               "pipeline_stopped",
		context.Canceled:             "canceled",
		errors.New("something else"): "_OTHER",
	} {
		span := &spanWithAttributes{}
		endSpan(span, err)
		set := attribute.NewSet(span.attributes...)
		if got, _ := set.Value("error.type"); got.AsString() != want {
			t.Errorf("%v: error.type is %q, want %q", err, got.AsString(), want)
		}
	}
}
