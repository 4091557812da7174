package status

import (
	"context"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// UnroutedRecord is a record that falls under a pipeline's subjects, but has no shard's number for {shard}.
type UnroutedRecord struct{ Stream, Subject string }

// FindUnroutedRecord looks for a sign that a source is not split as the pipeline is. It
// tries the newest record and the first number too many, among the records stored
// since from. It returns nil if it finds none, or cannot ask.
func FindUnroutedRecord(ctx context.Context, b jetstream.Broker, p *spec.Pipeline, from time.Time) *UnroutedRecord {
	if p.Shards == 0 {
		return nil
	}
	for _, source := range p.Sources {
		var read []string
		for shard := range p.Shards {
			read = append(read, source.SubjectsOf(shard)...)
		}
		for _, filter := range slices.Concat(source.Subjects, source.SubjectsOf(p.Shards)) {
			m, err := b.Last(ctx, source.Stream, filter)
			if err == nil && !time.Unix(0, m.Time).Before(from) && !jetstream.IsPrivate(m.Subject) &&
				len(subject.Uncovered(read, []string{m.Subject})) > 0 {
				return &UnroutedRecord{source.Stream, m.Subject}
			}
		}
	}
	return nil
}
