package service

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/google/uuid"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/stored"
)

const (
	emitInterval      = time.Second
	sendTimeout       = 10 * time.Second
	longestRetryPause = time.Minute // on average, between tries at an endpoint that fails
	shutdownTimeout   = 500 * time.Millisecond
)

// emitter sends OpenLineage events about the pipelines that this host runs.
//
// It keeps no queue. It periodically compares the current runs with what the endpoint has accepted. So no pipeline ever
// waits for it, and an endpoint that was down receives the current state.
type emitter struct {
	*Catalog
	url, key, version string
	client            http.Client
	runs              map[string]*emittedRun
}

// emittedRun is a run whose START event the endpoint has accepted. A run lasts as long as one host runs one revision of a
// pipeline or a shard without a break.
type emittedRun struct {
	graph.Announcement
	revision uint64
	ended    bool
}

// Announce sends OpenLineage events to a URL until Close. key may be empty.
func (c *Catalog) Announce(endpoint, key, version string) {
	a := &emitter{Catalog: c, url: endpoint, key: key, version: version, runs: map[string]*emittedRun{}}
	// A redirect would turn the event into a GET that seems to succeed.
	a.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	c.workers.Go(a.run)
}

func (a *emitter) run() {
	defer a.client.CloseIdleConnections()
	// Without jitter, all hosts would come back to an endpoint that has been away at the same moment.
	retries := retry.NewBackoff(2*emitInterval, longestRetryPause)
	pause, failing := emitInterval, false
	for retry.Sleep(a.ctx, pause) == nil {
		switch err := fatal.Guard(func() error { return a.emitChanges(a.ctx) }); {
		case err == nil:
			pause, failing = emitInterval, false
			retries.Reset()
		case a.ctx.Err() == nil:
			if !failing {
				a.host.Log.Warn("the OpenLineage endpoint takes no events; pipelines go on", "cause", err)
			}
			pause, failing = retries.Next(), true
		}
	}
	if !failing {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		_ = fatal.Guard(func() error { return a.endAllBut(ctx, nil) }) // the host is leaving
	}
}

func (a *emitter) emitChanges(ctx context.Context) error {
	here := map[string]bool{}
	for _, d := range a.host.Pipelines() {
		for _, key := range d.Keys() {
			if r := a.host.Runner(key); r != nil {
				here[key] = true
				if err := a.follow(ctx, d.For(key), r.Status()); err != nil {
					return err
				}
			}
		}
	}
	return a.endAllBut(ctx, here)
}

func (a *emitter) endAllBut(ctx context.Context, kept map[string]bool) error {
	for name, run := range a.runs {
		if !kept[name] {
			if err := a.end(ctx, run, graph.Complete, ""); err != nil {
				return err
			}
			delete(a.runs, name)
		}
	}
	return nil
}

func (a *emitter) follow(ctx context.Context, d *stored.Definition, s runner.Status) error {
	finalEvent := map[runner.Phase]string{runner.Paused: graph.Complete, runner.Complete: graph.Complete, runner.Stopped: graph.Fail}[s.Phase]
	run := a.runs[d.Key()]
	if run == nil || run.revision != d.Revision || run.ended && finalEvent == "" && s.Phase != runner.Starting {
		if run != nil {
			if err := a.end(ctx, run, graph.Complete, ""); err != nil {
				return err
			}
		}
		run = &emittedRun{revision: d.Revision, Announcement: graph.Announcement{
			RunID: uuid.Must(uuid.NewV7()).String(), Pipeline: d.PipelineOrStub(), Upstreams: map[string]string{}, Namespace: a.namespace,
			Version: a.version,
		}}
		for name, upstream := range d.Upstreams {
			run.Upstreams[name] = upstream.Stream + "/" + upstream.Results
		}
		if err := a.send(ctx, run, graph.Start, ""); err != nil {
			return err
		}
		a.runs[d.Key()] = run
	}
	if finalEvent == "" {
		return nil
	}
	return a.end(ctx, run, finalEvent, s.Cause)
}

func (a *emitter) end(ctx context.Context, run *emittedRun, event, cause string) (err error) {
	if !run.ended {
		err = a.send(ctx, run, event, cause)
		run.ended = err == nil
	}
	return err
}

func (a *emitter) send(ctx context.Context, run *emittedRun, event, cause string) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	run.Type, run.Cause, run.Time = event, cause, time.Now()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.url, bytes.NewReader(store.Encode(run.Event())))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if a.key != "" {
		request.Header.Set("Authorization", "Bearer "+a.key)
	}
	response, err := a.client.Do(request)
	if inner, ok := err.(*url.Error); ok { //nolint:errorlint // Do returns this type, which quotes the URL with any key in its query
		return inner.Err
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 1<<16) // only so that the connection is used again
	switch code := response.StatusCode; {
	case code == http.StatusBadRequest || code == http.StatusRequestEntityTooLarge || code == http.StatusUnprocessableEntity:
		// Sending it again would not help, and would hold up the other pipelines' events.
		a.host.Log.Warn("the OpenLineage endpoint refused an event", "pipeline", run.Pipeline.Name, "status", code)
	case code >= http.StatusMultipleChoices:
		return fmt.Errorf("it answers with status %d", code)
	}
	return nil
}
