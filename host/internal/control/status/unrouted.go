package status

import (
	"context"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// UnroutedRecord is a record that matches a pipeline's subjects but that no shard reads, because its {shard} token is not a
// shard's number.
type UnroutedRecord struct{ Stream, Subject string }

// FindUnroutedRecord checks whether a source is split into other shards than the pipeline is. Of the records stored since
// from, it checks the newest one, and the newest one whose shard number is one too high. It returns nil if it finds no
// unrouted record, or if the broker does not answer.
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
