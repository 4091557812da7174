package doctor

import (
	"context"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/control/cluster"
	"github.com/wasmark/wasmark/host/internal/control/status"
	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
	"github.com/wasmark/wasmark/host/internal/nats/store"
)

// minMessageBytes is large enough for the headers of a commit together with a short marker or record.
const minMessageBytes = 1 << 10

// checkHosts checks the permissions and streams that every host needs, whichever pipelines it runs.
func (e *examiner) checkHosts(ctx context.Context) {
	inboxes, peers := e.inspector.Inboxes(), status.HostSubject(e.Prefix, "*")
	e.require(permission{Problem, true, inboxes, "get replies and records; --inbox-prefix moves them"})
	e.require(permission{Problem, true, peers, "hear other hosts' questions"})
	e.requirePublish(inboxes, "answer other hosts")
	e.requirePublish(peers, "ask other hosts about their pipelines")
	e.requireAPI(Problem, "INFO", "find JetStream")

	control := e.own[0].Name
	e.requireConsume(Problem, control, "watch "+control)
	for _, want := range e.own {
		e.requireGet(Problem, want.Name, "read "+want.Name)
		e.requirePublish(want.Subjects[0], "write to "+want.Name)
		e.requireAPI(Problem, "STREAM.PURGE."+want.Name, "remove what is out of date from "+want.Name)
		found := e.lookUp(ctx, want.Name)
		if found.Details == nil {
			e.checkCreation(ctx, want, found)
			continue
		}
		e.checkOwn(ctx, found.Details, want)
		size := minMessageBytes
		if want.Name == control {
			for _, p := range e.pipelines {
				size = max(size, minMessageBytes+len(store.Encode(string(p.YAML()))))
			}
			e.checkConsumers(found.Details, 1)
		}
		e.checkWrites(found.Details, true, size)
		e.checkStorage(ctx, want.Name, found.Replicas)
	}
}

func (e *examiner) checkOwn(ctx context.Context, d *natsclient.Details, want jetstream.Config) {
	if !e.checkPermanentFaults(d, "use another --prefix, or remove the stream with all that it holds and run: "+e.addCommand(want),
		fault{d.DenyPurge, "denies purges"}, fault{d.Retention == "work-queue", "has work-queue retention"}) {
		return
	}
	if d.Replicas < want.Replicas {
		e.fewerReplicas(d, want.Replicas, "the host's `replicas`")
	}
	err := cluster.CheckOwn(&d.Info, &want)
	if err == nil {
		return
	}
	flags := []string{"--retention limits --max-msgs-per-subject 1 --max-age 0s --discard new"}
	if missing := subject.Uncovered(d.Subjects, want.Subjects); len(missing) > 0 {
		e.checkOverlap(ctx, d.Name, missing)
		flags = append(flags, "--subjects", quoted(strings.Join(subject.Disjoint(slices.Concat(d.Subjects, missing)), ",")))
	}
	e.report(Problem, d.Name, editCommand(d.Name, flags...), "%v", err)
}
