package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/status"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
	"github.com/wasmark/wasmark/host/internal/run/sourcereader"
)

// source is a stream, and how the pipelines read it.
type source struct {
	name    string
	filters []string
	added   int              // consumers that the pipelines which are not yet applied will add
	sharded []*spec.Pipeline // the pipelines that it splits, each reduced to this one source
}

func (e *examiner) sources(ctx context.Context) (sources []*source) {
	for _, p := range e.pipelines {
		applied, _ := e.applied(ctx, p.Name)
		for _, from := range p.Sources {
			if from.Pipeline != "" {
				from.Stream = e.sinkOf(ctx, from.Pipeline, p.Name)
				if from.Stream == "" {
					continue
				}
			}
			i := slices.IndexFunc(sources, func(s *source) bool { return s.name == from.Stream })
			if i < 0 {
				i, sources = len(sources), append(sources, &source{name: from.Stream})
			}
			if from.Sharded != nil {
				one := *p
				one.Sources = []spec.Source{from}
				sources[i].sharded = append(sources[i].sharded, &one)
			}
			sources[i].filters = append(sources[i].filters, from.Subjects...)
			if applied == nil {
				sources[i].added += max(p.Shards, 1)
			}
		}
	}
	return sources
}

// applied returns the stored pipeline of that name, or nil if there is none. If the lookup failed, known is false.
func (e *examiner) applied(ctx context.Context, name string) (p *spec.Pipeline, known bool) {
	if control := e.lookUp(ctx, e.stored.Table.Stream); control.Details == nil || e.failure != nil {
		return nil, control.missing
	}
	d, err := e.stored.Get(ctx, name)
	if err == nil {
		p, err = d.Pipeline()
	}
	if e.reportFatal("", err) {
		return nil, false
	}
	return p, errors.Is(err, definitions.ErrNoPipeline) || e.succeeded("read pipeline "+name, err)
}

// sinkOf returns the stream that a pipeline writes to, or "".
func (e *examiner) sinkOf(ctx context.Context, upstream, reader string) string {
	if i := slices.IndexFunc(e.pipelines, func(p *spec.Pipeline) bool { return p.Name == upstream }); i >= 0 {
		return e.pipelines[i].Sink.Stream
	}
	switch p, known := e.applied(ctx, upstream); {
	case p != nil:
		return p.Sink.Stream
	case known:
		e.report(Problem, "", "apply it first, or give its file too", "%s reads pipeline %s, which does not exist", reader, upstream)
	default:
		e.report(Warning, "", "give its file too", "%s reads pipeline %s, whose sink could not be looked up", reader, upstream)
	}
	return ""
}

func (e *examiner) checkSource(ctx context.Context, s *source) {
	e.requireGet(Problem, s.name, "find positions in "+s.name)
	e.requireConsume(Problem, s.name, "read "+s.name)
	found := e.lookUp(ctx, s.name)
	if found.missing && !slices.ContainsFunc(e.planned, func(c jetstream.Config) bool { return c.Name == s.name }) {
		subjects := subject.Disjoint(s.filters)
		if len(subjects) == 0 {
			subjects = []string{"SUBJECTS"}
		}
		fix := e.addCommand(jetstream.Config{Name: s.name, Subjects: subjects})
		if len(s.sharded) > 0 {
			fix = "create it with " + partitionTransform(s.sharded[0])
		}
		e.report(Problem, s.name, fix, "source stream %s does not exist", s.name)
	}
	if d := found.Details; d != nil && !e.reportFatal(s.name, sourcereader.CheckRetention(&d.Info)) {
		e.checkFilters(s, d)
		e.checkShardSubjects(ctx, s)
		e.checkRetention(d)
		e.checkMirror(d)
		e.checkConsumers(d, s.added)
	}
}

func (e *examiner) checkFilters(s *source, d *natsclient.Details) {
	if d.Mirror || d.Sourced || d.Transforms { // its messages may have any subject
		return
	}
	subjects := slices.Clone(d.Subjects)
	for _, c := range e.planned {
		if c.Name == s.name {
			subjects = append(subjects, c.Subjects...)
		}
	}
	for _, filter := range s.filters {
		if !overlapsAny(filter, subjects) {
			fix := "correct the source's subjects"
			if !d.Bucket {
				fix += ", or run: " + editCommand(s.name, "--subjects", quoted(strings.Join(append(slices.Clone(d.Subjects), filter), ",")))
			}
			e.report(Problem, s.name, fix, "the filter %s matches none of the subjects of stream %s (%s)",
				filter, s.name, strings.Join(d.Subjects, ", "))
		}
	}
}

func partitionTransform(p *spec.Pipeline) string {
	return fmt.Sprintf("a subject transform that writes {{partition(%d,…)}} where %s has {shard}", p.Groups(), p.Sources[0].Sharded[0])
}

// checkShardSubjects looks for records that no shard reads. It examines the stored messages and not the stream's transform,
// because a server mapping or the publisher may also add the shard number.
func (e *examiner) checkShardSubjects(ctx context.Context, s *source) {
	for _, p := range s.sharded {
		if unrouted := status.FindUnroutedRecord(ctx, e.stored.Table.Broker, p, p.Sources[0].Start); unrouted != nil {
			e.report(Problem, s.name, "set `key_groups` to the number of partitions, or give the stream "+partitionTransform(p),
				"stream %s holds records that are in none of the %d key groups of %s, such as one on %s",
				s.name, p.Groups(), p.Name, unrouted.Subject)
		}
	}
}

// keepLonger returns the fix for a source that removes messages too soon. That is normally edit. But the limits of a key-value
// bucket are its history and time to live, so for a bucket it suggests a copy.
func keepLonger(d *natsclient.Details, edit string) string {
	if !d.Bucket {
		return edit
	}
	return fmt.Sprintf("leave the bucket as it is, and read from a copy that keeps every change: nats stream add %s --defaults --source %s",
		quoted("LOG_"+d.Name), quoted(d.Name))
}

// A mirror hears from its origin every second, and trails it by a few messages even when all is well.
const (
	mirrorSilence = 10 * time.Second
	mirrorLag     = 1000
)

// checkMirror says why a pipeline that reads a mirror would wait.
func (e *examiner) checkMirror(d *natsclient.Details) {
	m := d.Info.Mirror
	if m == nil {
		return
	}
	var fault string
	switch {
	case d.MirrorError != "":
		fault = "cannot read it: " + d.MirrorError
	case m.Silence < 0 && time.Duration(d.Now-d.Created) > mirrorSilence:
		fault = "has not heard from it"
	case m.Silence > mirrorSilence:
		fault = "has not heard from it for " + humanize.Duration(m.Silence.Truncate(time.Second))
	case m.Lag >= mirrorLag:
		fault = fmt.Sprintf("is %d messages behind it", m.Lag)
	default:
		return
	}
	e.report(Warning, d.Name, fmt.Sprintf("check stream %s and the link to it: nats stream info %s", m.Origin, quoted(d.Name)),
		"source stream %s mirrors %s and %s; pipelines wait for the mirror to catch up", d.Name, m.Origin, fault)
}

// checkRetention checks that a stream keeps its messages long enough for a recovery to read them again.
func (e *examiner) checkRetention(d *natsclient.Details) {
	if d.PerSubject > 0 {
		e.report(Problem, d.Name, keepLonger(d, editCommand(d.Name, "--max-msgs-per-subject=-1")),
			"source stream %s keeps only the last %d of each subject, so it can remove messages that are still needed",
			d.Name, d.PerSubject)
	}
	if d.MaxAge == 0 {
		return
	}
	// A recovery may start from the older of two checkpoints.
	between := min(e.CheckpointInterval, d.MaxAge/sourcereader.CheckpointsPerRetention)
	outage, ample := d.MaxAge-2*between, max(e.CheckpointInterval*sourcereader.CheckpointsPerRetention, 2*(e.Lease+e.CheckpointInterval))
	fix := keepLonger(d, editCommand(d.Name, "--max-age", humanize.Duration(ample))+" (or longer)")
	keeps := fmt.Sprintf("source stream %s keeps messages for only %s", d.Name, humanize.Duration(d.MaxAge))
	switch {
	case outage <= e.Lease:
		e.report(Problem, d.Name, fix, "%s, so input is lost before a dead host's lease of %s runs out", keeps, humanize.Duration(e.Lease))
	case between < e.CheckpointInterval:
		e.report(Warning, d.Name, fix, "%s, so checkpoints are taken every %s and not every %s, and an outage of %s can lose input", keeps,
			humanize.Duration(between.Round(time.Millisecond)), humanize.Duration(e.CheckpointInterval),
			humanize.Duration(outage.Truncate(time.Second)))
	}
}
