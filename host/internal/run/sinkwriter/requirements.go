package sinkwriter

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/output"
)

// Requirements is what a pipeline asks of its sink stream.
type Requirements struct {
	spec.Sink
	Subjects []string
}

// RequirementsOf returns what p asks of its sink stream.
func RequirementsOf(p *spec.Pipeline) Requirements {
	subjects := []string{output.ResultFilter(p), p.Late.Subject, p.Rejected.Subject}
	if p.Sink.Guarantee == spec.ExactlyOnce {
		subjects = append(subjects, jetstream.Private(p.Sink.Stream, ">"))
	}
	return Requirements{Sink: p.Sink, Subjects: slices.DeleteFunc(subjects, func(s string) bool { return s == "" })}
}

// Config returns the stream that the host makes when there is none.
func (r *Requirements) Config() jetstream.Config {
	return jetstream.Config{
		Name:        r.Stream,
		Description: "Results of Wasmark pipelines",
		Subjects:    subject.Disjoint(r.Subjects),
		Replicas:    r.Replicas,
		Atomic:      r.Guarantee == spec.ExactlyOnce,
		Ours:        true,
	}
}

// Refusal returns why no edit can make a stream serve as this sink, or nil.
func (r *Requirements) Refusal(info *jetstream.Info) error {
	switch {
	case r.Guarantee != spec.ExactlyOnce:
		return nil
	case !info.CanAtomic:
		return &fatal.Error{
			Cause: "the NATS server is too old for atomic batches, which exactly-once commits need: " +
				"they came in 2.12.0, and work from 2.12.1 on",
			Remedy: "upgrade it to 2.12.1 or later and run `wasmark resume NAME`, or set `sink.guarantee: at_least_once`",
		}
	case info.Retention != "limits":
		return &fatal.Error{
			Cause: fmt.Sprintf("sink stream %s has %s retention, "+
				"under which it would drop the marker that exactly-once commits rest on", r.Stream, info.Retention),
			Remedy: "write to a stream with limits retention, or set `sink.guarantee: at_least_once`",
		}
	}
	return nil
}

// Edit returns the configuration that a stream needs to serve as this sink, and the `nats` command that sets it. The
// command is empty if the stream needs no change.
func (r *Requirements) Edit(info *jetstream.Info) (jetstream.Config, string) {
	c, flags := info.Config, ""
	if missing := subject.Uncovered(c.Subjects, r.Subjects); len(missing) > 0 {
		c.Subjects = subject.Extend(c.Subjects, missing)
		flags += " --subjects '" + strings.Join(c.Subjects, ",") + "'"
	}
	if r.Guarantee == spec.ExactlyOnce && !c.Atomic {
		c.Atomic = true
		flags += " --allow-batch --allow-rollup"
	}
	if flags == "" {
		return c, ""
	}
	return c, "nats stream edit " + r.Stream + flags
}

// Shortfall returns why too few replicas would get a write, or nil.
func (r *Requirements) Shortfall(info *jetstream.Info) error {
	switch {
	case info.Replicas < r.MinReplicas:
		return fmt.Errorf("sink.min_replicas is %d, but the stream has %d: lower it, or run `nats stream edit %s --replicas %[1]d`",
			r.MinReplicas, info.Replicas, r.Stream)
	case info.InSync < r.MinReplicas:
		return fmt.Errorf("%d of its %d replicas are in sync, and sink.min_replicas is %d", info.InSync, info.Replicas, r.MinReplicas)
	}
	return nil
}
