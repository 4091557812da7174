// Package doctor finds, all at once and without changing anything, what keeps
// pipelines from running on a NATS cluster: missing permissions, and streams
// that are missing or unfit.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/cluster"
	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
	"github.com/wasmark/wasmark/host/internal/nats/store"
)

// Host holds the settings of the hosts that would run the pipelines.
type Host struct {
	Prefix             string
	Replicas           int
	Lease              time.Duration
	CheckpointInterval time.Duration
}

type checker struct {
	Host
	survey    *natsclient.Survey
	pipelines []*spec.Pipeline
	own       []jetstream.Config
	stored    definitions.Store

	account         *natsclient.Account // nil if the user may not see it
	streams         map[string]*streamLookup
	planned         []jetstream.Config // the subjects that streams are yet to get
	streamsToCreate map[string]int     // streams that hosts are yet to create, by tier
	storageChecked  map[string]bool    // the tiers whose storage has been judged
	permissions     []permission

	findings []Finding
	failure  error // the first one that leaves the examination incomplete
}

// streamLookup is the result of looking a stream up. If it has no Details and is not missing, the user may not see it.
type streamLookup struct {
	*natsclient.Details
	missing bool
}

// Examine judges pipelines that have passed [spec.File.CheckServe]. It fails only if the server stops answering.
func Examine(ctx context.Context, survey *natsclient.Survey, h Host, pipelines []*spec.Pipeline) (*Report, error) {
	e := &checker{
		Host: h, survey: survey, pipelines: pipelines, own: cluster.OwnStreams(h.Prefix, h.Replicas),
		streams: map[string]*streamLookup{}, streamsToCreate: map[string]int{}, storageChecked: map[string]bool{}, findings: []Finding{},
	}
	e.stored.Table = store.Table{Broker: survey, Stream: e.own[0].Name}
	if account, err := survey.Account(ctx); e.succeeded("look at the account", err) {
		e.account = account
	}
	if err := survey.DiskTrouble(); err != nil {
		e.report(Problem, "", "make room on that disk or mend it; the broker then goes on by itself", "%v", err)
	}
	e.checkHosts(ctx)
	for _, s := range e.sinks() {
		e.checkSink(ctx, s)
	}
	for _, s := range e.sources(ctx) {
		e.checkSource(ctx, s)
	}
	if e.failure == nil {
		e.failure = e.checkPermissions(ctx)
	}
	slices.SortStableFunc(e.findings, func(a, b Finding) int { return strings.Compare(string(a.Severity), string(b.Severity)) })
	return &Report{NATS: survey.URL(), Findings: e.findings}, e.failure
}

// succeeded reports whether a request succeeded. A denial is left for the check of permissions to name.
func (e *checker) succeeded(step string, err error) bool {
	if err != nil && !errors.Is(err, jetstream.ErrDenied) && e.failure == nil {
		e.failure = fmt.Errorf("%s: %w", step, err)
	}
	return err == nil
}

func (e *checker) report(s Severity, name, fix, format string, args ...any) {
	f := Finding{Severity: s, Stream: name, Cause: fmt.Sprintf(format, args...), Fix: fix}
	if !slices.Contains(e.findings, f) {
		e.findings = append(e.findings, f)
	}
}

// reportFatal reports whether err is a [stream.Halt], which it makes a problem.
func (e *checker) reportFatal(name string, err error) bool {
	fatalErr, ok := errors.AsType[*fatal.Error](err)
	if ok {
		e.report(Problem, name, strings.Replace(fatalErr.Remedy, " and run `wasmark resume NAME`", "", 1), "%s", fatalErr.Cause)
	}
	return ok
}

func (e *checker) lookUp(ctx context.Context, name string) *streamLookup {
	if found := e.streams[name]; found != nil {
		return found
	}
	found := &streamLookup{}
	if e.streams[name] = found; e.failure != nil {
		return found
	}
	var err error
	switch found.Details, err = e.survey.Details(ctx, name); {
	case err == nil, e.reportFatal("", err):
	case errors.Is(err, jetstream.ErrNoStream):
		found.missing = true
	case errors.Is(err, jetstream.ErrDenied):
		e.report(Warning, name, "grant the missing permissions, and run doctor again", "stream %s was not examined, since the user may not look at it", name)
	case e.survey.NC.IsConnected() && ctx.Err() == nil:
		e.report(Problem, name, "see that most of its servers are up: nats stream info "+quoted(name), "stream %s cannot be examined: %v", name, err)
	default:
		e.succeeded("look at stream "+name, err)
	}
	return found
}
