package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
)

// addCommand returns the `nats` command that creates a stream as a host would.
func (e *examiner) addCommand(c jetstream.Config) string {
	command := fmt.Sprintf("nats stream add %s --defaults --subjects %s", quoted(c.Name), quoted(strings.Join(c.Subjects, ",")))
	c.Replicas = e.replicas(c.Replicas)
	if c.Replicas > 1 {
		command += fmt.Sprint(" --replicas ", c.Replicas)
	}
	if c.PerSubject > 0 {
		command += fmt.Sprint(" --max-msgs-per-subject ", c.PerSubject, " --discard new")
	}
	if c.Atomic {
		command += " --allow-batch --allow-rollup"
	}
	if e.tier(c.Replicas).NeedsMaxBytes {
		command += " --max-bytes SIZE"
	}
	return command
}

func editCommand(name string, flags ...string) string {
	return "nats stream edit " + quoted(name) + " " + strings.Join(flags, " ")
}

// checkCreation checks that a host can create a stream which is missing, or which the user may not see.
func (e *examiner) checkCreation(ctx context.Context, c jetstream.Config, found *streamLookup) {
	request := "STREAM.CREATE." + c.Name
	if !found.missing {
		e.requireAPI(Warning, request, "create "+c.Name+", if it does not exist")
		return
	}
	e.requireAPI(Problem, request, "create "+c.Name+"; or else run: "+e.addCommand(c))
	e.checkOverlap(ctx, c.Name, c.Subjects)
	e.checkAccountLimits(c)
}

// checkOverlap checks that no other stream, existing or planned, uses the subjects that are to be added to a stream.
func (e *examiner) checkOverlap(ctx context.Context, name string, subjects []string) {
	for _, subject := range subjects {
		var others []string
		if e.failure == nil {
			var err error
			others, err = e.inspector.StreamsOn(ctx, subject)
			e.succeeded("find the streams on "+subject, err)
		}
		for _, c := range e.planned {
			if overlapsAny(subject, c.Subjects) {
				others = append(others, c.Name)
			}
		}
		for _, other := range others {
			if other != name {
				fix := "choose another subject"
				if d, err := e.inspector.Details(ctx, other); err != nil || !d.Bucket {
					fix += fmt.Sprintf(", or narrow those of %s: %s", other, editCommand(other, "--subjects SUBJECTS"))
				}
				e.report(Problem, name, fix, "stream %s needs the subject %s, which overlaps those of stream %s", name, subject, other)
			}
		}
	}
	e.planned = append(e.planned, jetstream.Config{Name: name, Subjects: subjects})
}

func overlapsAny(filter string, others []string) bool {
	return slices.ContainsFunc(others, func(other string) bool { return len(subject.Disjoint([]string{filter, other})) == 1 })
}

// fault is a setting that makes a stream unfit, if it is present.
type fault struct {
	present bool
	text    string
}

// checkPermanentFaults reports the settings that make a stream unusable and that cannot be edited. It returns true if there are
// none.
func (e *examiner) checkPermanentFaults(d *natsclient.Details, fix string, more ...fault) (usable bool) {
	var texts []string
	for _, f := range append([]fault{{d.Sealed, "is sealed"}, {d.Mirror, "is a mirror"}, {d.Counter, "holds counters"}}, more...) {
		if f.present {
			texts = append(texts, f.text)
		}
	}
	if len(texts) > 0 {
		e.report(Problem, d.Name, fix, "the host cannot use stream %s, which %s", d.Name, strings.Join(texts, " and "))
	}
	return len(texts) == 0
}

// checkWrites checks the settings that matter for any stream that a host writes to.
func (e *examiner) checkWrites(d *natsclient.Details, acknowledged bool, minSize int) {
	if d.NoAck && acknowledged {
		e.report(Problem, d.Name, editCommand(d.Name, "--ack"), "stream %s does not acknowledge writes", d.Name)
	}
	if d.MaxSize < minSize {
		e.report(Problem, d.Name, e.sizeFix(d), "stream %s takes messages of up to %d bytes, and needs to take %d",
			d.Name, d.MaxSize, minSize)
	}
	if d.Transforms {
		e.report(Warning, d.Name, editCommand(d.Name, "--no-transform"),
			"stream %s rewrites subjects, and the host will not find again what it stored under one that is rewritten", d.Name)
	}
	if d.InMemory {
		e.report(Warning, d.Name, "create it anew with --storage file", "stream %s is kept in memory, and is lost when its servers stop",
			d.Name)
	}
}

func (e *examiner) sizeFix(d *natsclient.Details) string {
	if int64(d.MaxSize) == e.inspector.NC.MaxPayload() {
		return "raise max_payload in the servers' configuration"
	}
	return editCommand(d.Name, "--max-msg-size=-1")
}

// checkConsumers checks that a stream can take that many more consumers.
func (e *examiner) checkConsumers(d *natsclient.Details, more int) {
	ofAccount := e.consumerLimit(d.Replicas)
	total := d.Consumers + more
	const cause = "stream %s would have up to %d consumers, and %s allows %d"
	if d.MaxConsumers > 0 && total > d.MaxConsumers {
		e.report(Problem, d.Name, editCommand(d.Name, fmt.Sprint("--max-consumers ", total)), cause, d.Name, total, "it", d.MaxConsumers)
	}
	if ofAccount > 0 && total > ofAccount {
		e.report(Problem, d.Name, fmt.Sprintf("raise the account's max_consumers to %d or more", total), cause, d.Name, total,
			"the account", ofAccount)
	}
	if d.MaxConsumers == 0 && ofAccount == 0 && total > defaultConsumers {
		e.report(Warning, d.Name, editCommand(d.Name, fmt.Sprint("--max-consumers ", total)), cause, d.Name, total, "by default a server",
			defaultConsumers)
	}
}

// defaultConsumers is a server's default limit of consumers per stream. A server can be configured with another limit, but does
// not tell its clients.
const defaultConsumers = 1000
