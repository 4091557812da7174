package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/broker"
	"github.com/wasmark/wasmark/host/internal/commit"
	"github.com/wasmark/wasmark/host/internal/spec"
	"github.com/wasmark/wasmark/host/internal/stream"
)

// sink is what all the pipelines that write to one stream ask of it, so that one command serves them all.
type sink struct {
	commit.Need
	writers []*spec.Pipeline
}

func (e *exam) sinks() (sinks []*sink) {
	for _, p := range e.pipelines {
		n := commit.NeedOf(p)
		i := slices.IndexFunc(sinks, func(s *sink) bool { return s.Stream == n.Stream })
		if i < 0 {
			sinks = append(sinks, &sink{n, []*spec.Pipeline{p}})
			continue
		}
		s := sinks[i]
		s.writers, s.Subjects = append(s.writers, p), append(s.Subjects, stream.Uncovered(s.Subjects, n.Subjects)...)
		s.Replicas, s.MinReplicas = max(s.Replicas, n.Replicas), max(s.MinReplicas, n.MinReplicas)
		if n.Guarantee == spec.ExactlyOnce || s.Guarantee == spec.AtMostOnce {
			s.Guarantee = n.Guarantee
		}
	}
	return sinks
}

func (e *exam) checkSink(ctx context.Context, s *sink) {
	name := s.Stream
	if name == e.Prefix || slices.ContainsFunc(e.own, func(c stream.Config) bool { return c.Name == name }) {
		e.find(Problem, name, "choose another sink.stream, such as RESULTS", "the hosts use the name %s themselves", name)
		return
	}
	e.sinkPermissions(s)
	seen := e.look(ctx, name)
	if seen.Details != nil {
		e.checkExistingSink(ctx, s, seen.Details)
		return
	}
	config := s.Config()
	e.checkCreation(ctx, config, seen)
	if !seen.missing {
		return
	}
	// The first pipeline to start creates the stream for itself alone.
	grows := Warning
	if slices.ContainsFunc(s.writers, func(p *spec.Pipeline) bool { return len(stream.Uncovered(commit.NeedOf(p).Subjects, s.Subjects)) > 0 }) {
		grows = Problem
	}
	e.calls(grows, "STREAM.UPDATE."+name, "add later pipelines' subjects to "+name+", if a host creates it")
	if a := e.account; a != nil {
		e.halts(name, s.Refusal(&stream.Info{CanAtomic: a.CanAtomic, Retention: "limits"}))
		replicas := cmp.Or(s.Replicas, 3)
		if a.Standalone {
			replicas = 1
		}
		if replicas < s.MinReplicas {
			e.find(Problem, name, "lower it, or set sink.replicas on a cluster of that size", "sink.min_replicas is %d, but stream %s would have %d", s.MinReplicas, name, replicas)
		}
	}
}

func (e *exam) sinkPermissions(s *sink) {
	name := s.Stream
	if s.Guarantee == spec.ExactlyOnce {
		e.reads(Problem, name, "read the markers in "+name)
		e.publishes(stream.Private(name, ">"), "write markers and watermarks to "+name)
	} else {
		e.reads(Warning, name, "read "+name+", for redrive and tail")
	}
	for _, p := range s.writers {
		for _, output := range [][2]string{{commit.ResultFilter(p), "results"}, {p.Late.Subject, "late records"}, {p.Rejected.Subject, "rejected records"}} {
			if output[0] != "" {
				e.publishes(output[0], fmt.Sprintf("send the %s of %s", output[1], p.Name))
			}
		}
	}
	e.consumes(Warning, name, "read "+name+", for tail")
}

func (e *exam) checkExistingSink(ctx context.Context, s *sink, d *broker.Details) {
	exact := s.Guarantee == spec.ExactlyOnce
	fix := "write to another stream"
	if !d.Sealed && !d.Mirror && !d.Counter {
		fix += ", or set `sink.guarantee: at_least_once`"
	}
	refused := e.halts(d.Name, s.Refusal(&d.Info))
	if !e.checkLasting(d, fix, fault{exact && d.DenyPurge, "denies purges, and so the roll-ups that exactly-once commits need"},
		fault{exact && d.AsyncPersist, "persists asynchronously, and so takes no atomic batches"}) || refused {
		return
	}
	if config, edit := s.Edit(&d.Info); edit != "" {
		var lacks, flags []string
		if missing := stream.Uncovered(d.Subjects, s.Subjects); len(missing) > 0 {
			e.checkOverlap(ctx, d.Name, stream.Uncovered(d.Subjects, config.Subjects))
			lacks, flags = append(lacks, "the subjects "+strings.Join(missing, ", ")), append(flags, "--subjects", quoted(strings.Join(config.Subjects, ",")))
		}
		if config.Atomic != d.Atomic {
			lacks, flags = append(lacks, "atomic batches with roll-ups"), append(flags, "--allow-batch --allow-rollup")
		}
		if edit = editCommand(d.Name, flags...); d.Ours {
			e.calls(Problem, "STREAM.UPDATE."+d.Name, "adapt "+d.Name+"; or else run: "+edit)
		} else {
			e.find(Problem, d.Name, edit, "sink stream %s lacks %s", d.Name, strings.Join(lacks, ", and "))
		}
	}

	switch err := s.Shortfall(&d.Info); {
	case d.Replicas < s.MinReplicas:
		e.find(Problem, d.Name, "lower it, or run: "+editCommand(d.Name, fmt.Sprint("--replicas ", max(s.MinReplicas, s.Replicas))),
			"sink.min_replicas is %d, but stream %s has %d", s.MinReplicas, d.Name, d.Replicas)
	case err != nil:
		e.find(Problem, d.Name, "bring its servers back, or lower sink.min_replicas", "stream %s: %v", d.Name, err)
	case d.Replicas < s.Replicas:
		e.fewerReplicas(d, s.Replicas, "sink.replicas")
	}
	e.checkWrites(d, s.Guarantee != spec.AtMostOnce, leastMessage)
	e.checkSideOutputs(ctx, s, d)
}

func (e *exam) fewerReplicas(d *broker.Details, wanted int, setting string) {
	e.find(Warning, d.Name, editCommand(d.Name, fmt.Sprint("--replicas ", wanted)),
		"%s is %d, which counts only when a host creates the stream, and %s has %d", setting, wanted, d.Name, d.Replicas)
}

func (e *exam) checkSideOutputs(ctx context.Context, s *sink, d *broker.Details) {
	for _, p := range s.writers {
		for _, source := range p.Sources {
			if source.Stream == "" || p.Late.Subject+p.Rejected.Subject == "" {
				continue
			}
			if from := e.look(ctx, source.Stream); from.Details != nil && from.MaxSize > d.MaxSize {
				e.find(Warning, d.Name, e.sizeFix(d), "stream %s takes messages of up to %d bytes and %s only %d, so a large late or rejected record arrives without its payload",
					from.Name, from.MaxSize, d.Name, d.MaxSize)
			}
		}
	}
}
