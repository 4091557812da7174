// Package doctor finds everything that would keep pipelines from running on a NATS cluster: missing permissions, and streams that
// are missing or wrongly configured. It changes nothing.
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

type examiner struct {
	Host
	inspector *natsclient.Inspector
	pipelines []*spec.Pipeline
	own       []jetstream.Config
	stored    definitions.Store

	account         *natsclient.Account // nil if the user may not see it
	streams         map[string]*streamLookup
	planned         []jetstream.Config // the subjects that hosts will add to new or existing streams
	streamsToCreate map[string]int     // streams that hosts are yet to create, by tier
	storageChecked  map[string]bool    // the tiers whose storage has been checked
	permissions     []permission

	findings []Finding
	failure  error // the first error that left the checks incomplete
}

// streamLookup is the result of looking a stream up. If Details is nil and missing is false, the lookup was denied or failed.
type streamLookup struct {
	*natsclient.Details
	missing bool
}

// Examine checks pipelines, which must have passed [spec.File.CheckServe]. It returns an error only if the server stops answering.
func Examine(ctx context.Context, inspector *natsclient.Inspector, h Host, pipelines []*spec.Pipeline) (*Report, error) {
	e := &examiner{
		Host: h, inspector: inspector, pipelines: pipelines, own: cluster.OwnStreams(h.Prefix, h.Replicas),
		streams: map[string]*streamLookup{}, streamsToCreate: map[string]int{}, storageChecked: map[string]bool{}, findings: []Finding{},
	}
	e.stored.Table = store.Table{Broker: inspector, Stream: e.own[0].Name}
	if account, err := inspector.Account(ctx); e.succeeded("look at the account", err) {
		e.account = account
	}
	if err := inspector.DiskTrouble(); err != nil {
		e.report(Problem, "", "make room on that disk or mend it; the broker then goes on by itself", "%v", err)
	}
	e.checkHosts(ctx)
	for _, s := range e.sinks() {
		e.checkSink(ctx, s)
	}
	for _, s := range e.sources(ctx) {
		e.checkSource(ctx, s)
	}
	for _, p := range pipelines {
		e.checkSinkBucket(p.Sink.Bucket)
		for _, bucket := range p.Buckets() {
			e.checkBucket(ctx, p.Name, bucket)
		}
	}
	if e.failure == nil {
		e.failure = e.checkPermissions(ctx)
	}
	slices.SortStableFunc(e.findings, func(a, b Finding) int { return strings.Compare(string(a.Severity), string(b.Severity)) })
	return &Report{NATS: inspector.URL(), Findings: e.findings}, e.failure
}

// succeeded reports whether err is nil. It records any error as the failure of the whole examination, except a denied permission,
// which checkPermissions reports.
func (e *examiner) succeeded(step string, err error) bool {
	if err != nil && !errors.Is(err, jetstream.ErrDenied) && e.failure == nil {
		e.failure = fmt.Errorf("%s: %w", step, err)
	}
	return err == nil
}

func (e *examiner) report(s Severity, name, fix, format string, args ...any) {
	f := Finding{Severity: s, Stream: name, Cause: fmt.Sprintf(format, args...), Fix: fix}
	if !slices.Contains(e.findings, f) {
		e.findings = append(e.findings, f)
	}
}

// reportFatal adds a problem if err is a [fatal.Error], and reports whether it was one.
func (e *examiner) reportFatal(name string, err error) bool {
	fatalErr, ok := errors.AsType[*fatal.Error](err)
	if ok {
		e.report(Problem, name, strings.Replace(fatalErr.Remedy, " and run `wasmark resume NAME`", "", 1), "%s", fatalErr.Cause)
	}
	return ok
}

func (e *examiner) lookUp(ctx context.Context, name string) *streamLookup {
	if found := e.streams[name]; found != nil {
		return found
	}
	found := &streamLookup{}
	e.streams[name] = found
	if e.failure != nil {
		return found
	}
	var err error
	found.Details, err = e.inspector.Details(ctx, name)
	switch {
	case err == nil, e.reportFatal("", err):
	case errors.Is(err, jetstream.ErrNoStream):
		found.missing = true
	case errors.Is(err, jetstream.ErrDenied):
		e.report(Warning, name, "grant the missing permissions, and run doctor again",
			"stream %s was not examined, since the user may not look at it", name)
	case e.inspector.NC.IsConnected() && ctx.Err() == nil:
		e.report(Problem, name, "see that most of its servers are up: nats stream info "+quoted(name), "stream %s cannot be examined: %v",
			name, err)
	default:
		e.succeeded("look at stream "+name, err)
	}
	return found
}
