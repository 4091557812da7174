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
// key group's number.
type UnroutedRecord struct{ Stream, Subject string }

// FindUnroutedRecord checks whether a source is split into other key groups than the pipeline is. Of the records stored since
// from, it checks the newest one, and the newest one whose number is one too high. It returns nil if it finds no
// unrouted record, or if the broker does not answer.
func FindUnroutedRecord(ctx context.Context, b jetstream.Broker, p *spec.Pipeline, from time.Time) *UnroutedRecord {
	if !p.SplitBySource() {
		return nil
	}
	groups := p.Groups()
	for _, source := range p.Sources {
		read := source.SubjectsOf(spec.GroupRange{End: groups})
		for _, filter := range slices.Concat(source.Subjects, source.SubjectsOf(spec.GroupRange{First: groups, End: groups + 1})) {
			m, err := b.Last(ctx, source.Stream, filter)
			if err == nil && !time.Unix(0, m.Time).Before(from) && !jetstream.IsPrivate(m.Subject) &&
				len(subject.Uncovered(read, []string{m.Subject})) > 0 {
				return &UnroutedRecord{source.Stream, m.Subject}
			}
		}
	}
	return nil
}
