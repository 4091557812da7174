package definitions

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Warnings describes the side effects of an accepted change, and the parts of it that have no effect. A warning that needs
// the broker is left out if the broker does not answer.
func (s Store) Warnings(ctx context.Context, c Change) []string {
	switch c.Outcome {
	case Configured:
		return changeWarnings(c.Before.PipelineOrStub(), c.After.PipelineOrStub())
	case Created, Reset:
		return append(s.RereadWarnings(ctx, c.After), s.upstreamWarnings(ctx, c.After)...)
	default:
		return nil
	}
}

// Effects says what a change that keeps the open windows does to the plugin, the shards and those windows.
func (c *Change) Effects() (sentences []string) {
	if c.Outcome != Configured {
		return nil
	}
	// Nothing in the file shows this change, because the module comes with the host.
	ref := c.After.PipelineOrStub().Plugin.Ref
	if strings.HasPrefix(ref, "builtin:") && c.Before.Plugin != c.After.Plugin && c.Before.PipelineOrStub().Plugin.Ref == ref {
		sentences = append(sentences, fmt.Sprintf("The pipeline moves to another version of %s.", ref))
	}
	if c.Before.Shards != c.After.Shards {
		sentences = append(sentences, fmt.Sprintf("The pipeline goes from %d to %d shards, and keeps its open windows.",
			max(c.Before.Shards, 1), max(c.After.Shards, 1)))
	}
	for _, t := range c.After.PipelineOrStub().Tables {
		if old := c.Before.PipelineOrStub().Table(t.Name); old != nil && (old.Digest != t.Digest || old.Bucket != t.Bucket) {
			sentences = append(sentences, fmt.Sprintf("Table %s has other rows. Records that have been read keep what they looked up.", t.Name))
		}
	}
	if c.Migration != nil {
		sentences = append(sentences, c.Migration.Effects...)
	}
	return sentences
}

// changeWarnings returns the warnings for a change that keeps the open windows. Such a change keeps the list of sources.
func changeWarnings(before, after *spec.Pipeline) (warnings []string) {
	for i, source := range after.Sources[:min(len(before.Sources), len(after.Sources))] {
		old := before.Sources[i]
		if !sameSet(old.Subjects, source.Subjects) {
			warnings = append(warnings, fmt.Sprintf("the new subjects of %s apply only to records that have not been read yet, "+
				"so the windows that are open now will come out partial; --reset reads the stream again", source.Name()))
		}
		if old.Latest != source.Latest || !old.Start.Equal(source.Start) {
			warnings = append(warnings, fmt.Sprintf("the new `start` of %s has no effect until the next --reset", source.Name()))
		}
	}
	if before.Sink.Stream != after.Sink.Stream || before.Sink.Subject != after.Sink.Subject {
		warnings = append(warnings, fmt.Sprintf("the results sent so far stay on %s in stream %s; "+
			"--reset works them out again for the new sink",
			before.Sink.Subject, before.Sink.Stream))
	}
	if before.Rejected.Subject != "" && (before.Sink.Stream != after.Sink.Stream || before.Rejected.Subject != after.Rejected.Subject) {
		warnings = append(warnings, fmt.Sprintf("`wasmark redrive` will no longer find the records rejected so far, "+
			"which stay on %s in stream %s",
			before.Rejected.Subject, before.Sink.Stream))
	}
	if after.Dedupe != nil && (before.Dedupe == nil || *before.Dedupe != *after.Dedupe) {
		warnings = append(warnings, "`dedupe` starts without ids, so it does not notice a repeat of an event from before the change")
	}
	return append(warnings, reshardingWarnings(before, after)...)
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

const partialResults = "will come out partial, and those results replace whole ones of an earlier generation"

// RereadWarnings warns of each source stream from which d's generation cannot read all that an earlier generation has read.
func (s Store) RereadWarnings(ctx context.Context, d *stored.Definition) (warnings []string) {
	if d.Generation <= 1 {
		return nil
	}
	for _, source := range d.PipelineOrStub().Sources {
		if source.Stream == "" {
			continue
		}
		info, err := s.Table.Broker.Info(ctx, source.Stream)
		if err != nil || info.Last == 0 {
			continue
		}
		if source.Latest && d.From.IsZero() {
			warnings = append(warnings, fmt.Sprintf("with `start: latest`, what stream %s holds now is not read, "+
				"so the windows that have begun %s; --from names an earlier time",
				source.Stream, partialResults))
		} else if warning := retentionWarning(&info, cmp.Or(d.From, source.Start)); warning != "" {
			warnings = append(warnings, warning)
		}
	}
	return warnings
}

// retentionWarning says which of the messages stored since a time a stream no longer has. It is empty if it has them all.
func retentionWarning(info *jetstream.Info, since time.Time) string {
	oldest := time.Unix(0, info.Oldest).UTC()
	switch {
	case info.Msgs == 0:
		return fmt.Sprintf("stream %s no longer holds any of its messages, so the windows that have begun %s", info.Name, partialResults)
	case info.PerSubject > 0 && info.Msgs < info.Last:
		return fmt.Sprintf("stream %s keeps only the newest %d of each subject's messages, so any window may lack records, "+
			"and its result replaces that of an earlier generation", info.Name, info.PerSubject)
	case info.First > 1 && since.Before(oldest):
		return fmt.Sprintf("stream %s no longer holds the messages that it stored before %s, so the windows that began earlier %s",
			info.Name, oldest.Format(time.RFC3339), partialResults)
	}
	return ""
}

// upstreamWarnings warns of each source pipeline whose sink does not hold exactly one result for each of its windows.
func (s Store) upstreamWarnings(ctx context.Context, d *stored.Definition) (warnings []string) {
	for _, source := range d.PipelineOrStub().Sources {
		upstream, known := d.Upstreams[source.Pipeline]
		if !known {
			continue
		}
		revisions, err := s.History(ctx, source.Pipeline)
		revisions = slices.DeleteFunc(revisions, func(r *stored.Definition) bool { return r.Generation != upstream.Generation })
		if err != nil || len(revisions) == 0 {
			continue
		}
		if fault := earlierFault(revisions); fault != "" {
			warnings = append(warnings, fmt.Sprintf("%s; resetting %s works its results out again", fault, source.Pipeline))
		}
		info, err := s.Table.Broker.Info(ctx, upstream.Stream)
		// A sink's first sequence also rises when markers replace each other, so only a limit shows that results are gone.
		limited := info.MaxAge > 0 || info.MaxMsgs > 0 || info.MaxBytes > 0
		if err != nil || !limited || info.Last == 0 || d.Generation <= 1 {
			continue
		}
		since := slices.MaxFunc([]time.Time{revisions[0].Applied, cmp.Or(d.From, source.Start)}, time.Time.Compare)
		if oldest := time.Unix(0, info.Oldest).UTC(); info.First > 1 && since.Before(oldest) {
			warnings = append(warnings, fmt.Sprintf("stream %s has limits, and holds no result of %s from before %s: "+
				"if it has removed some, the windows that need them %s",
				upstream.Stream, source.Pipeline, oldest.Format(time.RFC3339), partialResults))
		}
	}
	return warnings
}

// earlierFault says why the results that earlier revisions of a generation sent are unfit for a reader. It is empty if they
// are fit.
func earlierFault(revisions []*stored.Definition) string {
	current := revisions[len(revisions)-1].PipelineOrStub()
	for _, r := range revisions {
		p := r.PipelineOrStub()
		if pointer, fault := whyNotASource(p); fault != "" {
			key := strings.ReplaceAll(pointer[1:], "/", ".")
			return fmt.Sprintf("revision %d of %s had another `%s`, so a window that it sent may be counted more than once",
				r.Revision, r.Name, key)
		}
		if p.Sink.Stream != current.Sink.Stream || p.Sink.Subject != current.Sink.Subject {
			return fmt.Sprintf("revision %d of %s had another sink, and the results that it sent there are not read", r.Revision, r.Name)
		}
	}
	return ""
}
