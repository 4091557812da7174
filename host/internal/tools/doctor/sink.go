package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
)

// sink combines the requirements of all pipelines that write to one stream, so that one suggested command satisfies them all.
type sink struct {
	sinkwriter.Requirements
	writers []*spec.Pipeline
}

func (e *examiner) sinks() (sinks []*sink) {
	for _, p := range e.pipelines {
		n := sinkwriter.RequirementsOf(p)
		i := slices.IndexFunc(sinks, func(s *sink) bool { return s.Stream == n.Stream })
		if i < 0 {
			sinks = append(sinks, &sink{n, []*spec.Pipeline{p}})
			continue
		}
		s := sinks[i]
		s.writers, s.Subjects = append(s.writers, p), append(s.Subjects, subject.Uncovered(s.Subjects, n.Subjects)...)
		s.Replicas, s.MinReplicas = max(s.Replicas, n.Replicas), max(s.MinReplicas, n.MinReplicas)
		if n.Guarantee == spec.ExactlyOnce || s.Guarantee == spec.AtMostOnce {
			s.Guarantee = n.Guarantee
		}
	}
	return sinks
}

func (e *examiner) checkSink(ctx context.Context, s *sink) {
	name := s.Stream
	if name == e.Prefix || slices.ContainsFunc(e.own, func(c jetstream.Config) bool { return c.Name == name }) {
		e.report(Problem, name, "choose another sink.stream, such as RESULTS", "the hosts use the name %s themselves", name)
		return
	}
	e.sinkPermissions(s)
	found := e.lookUp(ctx, name)
	if found.Details != nil {
		e.checkExistingSink(ctx, s, found.Details)
		return
	}
	config := s.Config()
	e.checkCreation(ctx, config, found)
	if !found.missing {
		return
	}
	// The first pipeline to start creates the stream with only its own subjects, and the others must add theirs.
	grows := Warning
	if slices.ContainsFunc(s.writers, func(p *spec.Pipeline) bool {
		return len(subject.Uncovered(sinkwriter.RequirementsOf(p).Subjects, s.Subjects)) > 0
	}) {
		grows = Problem
	}
	e.requireAPI(grows, "STREAM.UPDATE."+name, "add later pipelines' subjects to "+name+", if a host creates it")
	if a := e.account; a != nil {
		e.reportFatal(name, s.Refusal(&jetstream.Info{CanAtomic: a.CanAtomic && e.streamsCanAtomic(ctx, s), Retention: "limits"}))
		replicas := e.replicas(s.Replicas)
		if a.Standalone {
			replicas = 1
		}
		if replicas < s.MinReplicas {
			e.report(Problem, name, "lower it, or set sink.replicas on a cluster of that size",
				"sink.min_replicas is %d, but stream %s would have %d", s.MinReplicas, name, replicas)
		}
	}
}

// streamsCanAtomic reports whether the existing streams support atomic batches. Through a leaf node, a stream's info is the only
// way to learn its servers' version.
func (e *examiner) streamsCanAtomic(ctx context.Context, s *sink) bool {
	names := []string{e.own[0].Name}
	for _, p := range s.writers {
		for _, source := range p.Sources {
			if source.Stream != "" {
				names = append(names, source.Stream)
			}
		}
	}
	return !slices.ContainsFunc(names, func(name string) bool {
		d := e.lookUp(ctx, name).Details
		return d != nil && !d.CanAtomic
	})
}

func (e *examiner) sinkPermissions(s *sink) {
	name := s.Stream
	if s.Guarantee == spec.ExactlyOnce {
		e.requireGet(Problem, name, "read the markers in "+name)
		e.requirePublish(jetstream.Private(name, ">"), "write markers and watermarks to "+name)
	} else {
		e.requireGet(Warning, name, "read "+name+", for redrive and tail, and to notice results that it has lost")
	}
	for _, p := range s.writers {
		for _, output := range [][2]string{
			{output.ResultFilter(p), "results"}, {p.Late.Subject, "late records"}, {p.Rejected.Subject, "rejected records"},
		} {
			if output[0] != "" {
				e.requirePublish(output[0], fmt.Sprintf("send the %s of %s", output[1], p.Name))
			}
		}
	}
	e.requireConsume(Warning, name, "read "+name+", for tail, and for large messages through a leaf node")
}

func (e *examiner) checkExistingSink(ctx context.Context, s *sink, d *natsclient.Details) {
	exact := s.Guarantee == spec.ExactlyOnce
	fix := "write to another stream"
	if !d.Sealed && !d.Mirror && !d.Counter {
		fix += ", or set `sink.guarantee: at_least_once`"
	}
	refused := e.reportFatal(d.Name, s.Refusal(&d.Info))
	if !e.checkPermanentFaults(d, fix, fault{exact && d.DenyPurge, "denies purges, and so the roll-ups that exactly-once commits need"},
		fault{exact && d.AsyncPersist, "persists asynchronously, and so takes no atomic batches"}) || refused {
		return
	}
	if config, edit := s.Edit(&d.Info); edit != "" && d.Bucket {
		e.report(Problem, d.Name,
			"write to another stream, or set `sink.guarantee: at_least_once` and use only subjects under "+strings.Join(d.Subjects, ", "),
			"sink stream %s holds a bucket, and the change that these pipelines need would break it", d.Name)
	} else if edit != "" {
		var lacks, flags []string
		if missing := subject.Uncovered(d.Subjects, s.Subjects); len(missing) > 0 {
			e.checkOverlap(ctx, d.Name, subject.Uncovered(d.Subjects, config.Subjects))
			lacks = append(lacks, "the subjects "+strings.Join(missing, ", "))
			flags = append(flags, "--subjects", quoted(strings.Join(config.Subjects, ",")))
		}
		if config.Atomic != d.Atomic {
			lacks, flags = append(lacks, "atomic batches with roll-ups"), append(flags, "--allow-batch --allow-rollup")
		}
		edit = editCommand(d.Name, flags...)
		if d.Ours {
			e.requireAPI(Problem, "STREAM.UPDATE."+d.Name, "adapt "+d.Name+"; or else run: "+edit)
		} else {
			e.report(Problem, d.Name, edit, "sink stream %s lacks %s", d.Name, strings.Join(lacks, ", and "))
		}
	}

	switch err := s.Shortfall(&d.Info); {
	case d.Replicas < s.MinReplicas:
		e.report(Problem, d.Name, "lower it, or run: "+editCommand(d.Name, fmt.Sprint("--replicas ", max(s.MinReplicas, s.Replicas))),
			"sink.min_replicas is %d, but stream %s has %d", s.MinReplicas, d.Name, d.Replicas)
	case err != nil:
		e.report(Problem, d.Name, "bring its servers back, or lower sink.min_replicas", "stream %s: %v", d.Name, err)
	case d.Replicas < s.Replicas:
		e.fewerReplicas(d, s.Replicas, "sink.replicas")
	}
	e.checkWrites(d, s.Guarantee != spec.AtMostOnce, minMessageBytes)
	e.checkSideOutputs(ctx, s, d)
	e.checkRepublish(ctx, s, d)
	e.checkStorage(ctx, d.Name, d.Replicas)
}

// checkRepublish looks for a stream that would reject the messages which the sink republishes. The copies keep the headers of an
// atomic batch, but the marker that commits the batch is not republished.
func (e *examiner) checkRepublish(ctx context.Context, s *sink, d *natsclient.Details) {
	if d.RepublishFrom == "" || !slices.ContainsFunc(s.writers, func(p *spec.Pipeline) bool {
		outputs := slices.DeleteFunc(sinkwriter.RequirementsOf(p).Subjects, jetstream.IsPrivate)
		return p.Sink.Guarantee == spec.ExactlyOnce && overlapsAny(d.RepublishFrom, outputs)
	}) {
		return
	}
	takers, err := e.inspector.StreamsOn(ctx, d.RepublishTo)
	if !e.succeeded("find the streams on "+d.RepublishTo, err) {
		e.report(Warning, d.Name, "let any such stream source "+d.Name+" instead, or set `sink.guarantee: at_least_once`",
			"sink stream %s republishes to %s, and a stream on those subjects would refuse exactly-once results", d.Name, d.RepublishTo)
	}
	for _, taker := range takers {
		e.report(Warning, d.Name, fmt.Sprintf("let %s source %s instead, or set `sink.guarantee: at_least_once`", taker, d.Name),
			"sink stream %s republishes into stream %s, "+
				"which refuses exactly-once results because they carry the headers of an atomic batch", d.Name, taker)
	}
}

func (e *examiner) fewerReplicas(d *natsclient.Details, wanted int, setting string) {
	e.report(Warning, d.Name, editCommand(d.Name, fmt.Sprint("--replicas ", wanted)),
		"%s is %d, which counts only when a host creates the stream, and %s has %d", setting, wanted, d.Name, d.Replicas)
}

func (e *examiner) checkSideOutputs(ctx context.Context, s *sink, d *natsclient.Details) {
	for _, p := range s.writers {
		for _, source := range p.Sources {
			if source.Stream == "" || p.Late.Subject+p.Rejected.Subject == "" {
				continue
			}
			if from := e.lookUp(ctx, source.Stream); from.Details != nil && from.MaxSize > d.MaxSize {
				e.report(Warning, d.Name, e.sizeFix(d),
					"stream %s takes messages of up to %d bytes and %s only %d, "+
						"so a large late or rejected record arrives without its payload",
					from.Name, from.MaxSize, d.Name, d.MaxSize)
			}
		}
	}
}
