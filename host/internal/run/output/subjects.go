package output

import (
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// MarkerSubject returns the subject on which a stream keeps the marker of a pipeline or shard.
func MarkerSubject(streamName, key string) string {
	return jetstream.Private(streamName, stored.MarkerPrefix+key)
}

// WatermarkSubject returns the subject of a pipeline's watermark messages. All its shards use the same one.
func WatermarkSubject(streamName, pipeline string) string {
	return jetstream.Private(streamName, "watermark."+pipeline)
}

// ResultSubject returns the subject of a key's results.
func ResultSubject(p *spec.Pipeline, key string) string {
	return strings.Replace(p.Sink.Subject, "{key}", Token(key), 1)
}

// inBucketKey replaces the characters of a token that the key of a bucket cannot have.
var inBucketKey = strings.NewReplacer("%", "=", "~", "/")

// BucketSubject returns the subject on which a bucket keeps a key's result.
func BucketSubject(bucket, key string) string {
	return "$KV." + bucket + "." + inBucketKey.Replace(Token(key))
}

// BucketFilter returns the filter that matches all keys of a bucket.
func BucketFilter(bucket string) string { return "$KV." + bucket + ".>" }

// ResultFilter returns the filter that matches all of p's results.
func ResultFilter(p *spec.Pipeline) string {
	return strings.ReplaceAll(p.Sink.Subject, "{key}", "*")
}
