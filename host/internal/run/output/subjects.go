package output

import (
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// MarkerSubject returns the subject on which a stream keeps the marker of a pipeline or shard.
func MarkerSubject(streamName, key string) string {
	return jetstream.Private(streamName, "marker."+key)
}

// WatermarkSubject returns the subject of a pipeline's watermark messages. All its shards use the same one.
func WatermarkSubject(streamName, pipeline string) string {
	return jetstream.Private(streamName, "watermark."+pipeline)
}

// ResultFilter returns the filter that matches all of p's results.
func ResultFilter(p *spec.Pipeline) string {
	return strings.ReplaceAll(p.Sink.Subject, "{key}", "*")
}
