package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

const (
	// shownBytes bounds each key, value and payload in a reply.
	shownBytes = 2000
	// outputsTimeout is shorter than the console's own timeout, so that the console gets an error that it can show.
	outputsTimeout = 20 * time.Second
)

// outputPage holds a pipeline's newest results, late records or rejected records. The console polls for it and does not stream,
// because a browser opens only six HTTP/1.1 connections to a host, and six streaming tabs would block all others.
type outputPage struct {
	Rows []outputRow `json:"rows"` // newest first
	// Position is the `after` of the next request.
	Position string `json:"position"`
	// Restarted says that the rows do not continue those of the last request, but replace them.
	Restarted bool `json:"restarted,omitempty"`
	// Gap is what lies between the last request's rows and these.
	Gap outputGap `json:"gap,omitzero"`
	// PerSubject is the sink's limit of messages per subject. Messages removed by that limit cannot be counted in Gap.
	PerSubject int64 `json:"per_subject,omitempty"`
	// Unreadable says why these outputs cannot be read from the sink.
	Unreadable string `json:"unreadable,omitempty"`
}

type outputGap struct {
	Skipped   uint64 `json:"skipped"`
	Estimated bool   `json:"estimated,omitempty"`
	Removed   bool   `json:"removed,omitempty"` // the sink removed messages before they were read
}

// outputRow is a sample, with a result's own fields if it is one.
type outputRow struct {
	api.Sample
	Sequence   uint64 `json:"sequence"`
	Following  int    `json:"following,omitempty"` // how many results follow this one in its message
	Timing     string `json:"timing,omitempty"`
	Revision   uint64 `json:"revision,omitempty"`
	Partial    bool   `json:"partial,omitempty"`
	Recomputed bool   `json:"recomputed,omitempty"`
	Deleted    bool   `json:"deleted,omitempty"`
	Value      string `json:"value,omitempty"` // JSON as text, since a browser would round large integers
}

func (r *router) outputs(w http.ResponseWriter, req *http.Request) {
	ctx, cancel := context.WithTimeout(req.Context(), outputsTimeout)
	defer cancel()
	page, err := r.outputPage(ctx, req.PathValue("name"), req.PathValue("output"), req.URL.Query().Get("after"))
	writeReply(w, page, err)
}

func (r *router) outputPage(ctx context.Context, name, kind, after string) (*outputPage, error) {
	if !slices.Contains([]string{"results", "late", "rejected"}, kind) {
		return nil, newProblem(http.StatusNotFound, fmt.Sprintf("%q is not results, late or rejected", kind))
	}
	position, err := parsePosition(after)
	if err != nil {
		return nil, err
	}
	d, err := r.consoleDefinition(ctx, name)
	if err != nil {
		return nil, err
	}
	p := d.PipelineOrStub()
	page := &outputPage{Rows: []outputRow{}, Position: formatPosition(jetstream.StreamPosition{})}
	search := newestSearch{conn: r.Conn, stream: p.Sink.Stream, filter: outputFilter(p, kind)}
	if search.filter == "" {
		page.Unreadable = fmt.Sprintf("the pipeline has no `%s.subject` to keep them under", kind)
		return page, nil
	}
	// Earlier generations are left out, because the counts beside the list restart at a reset.
	search.wants = func(m *jetstream.Message) bool { return isOutputOf(d, m) }

	info, err := r.Conn.Info(ctx, search.stream)
	switch {
	case errors.Is(err, jetstream.ErrNoStream):
		page.Restarted = true
		return page, nil
	case err != nil:
		return nil, fmt.Errorf("look up stream %s: %w", search.stream, err)
	}
	if err := checkRetention(&info); err != nil {
		page.Unreadable = err.Error()
		return page, nil //nolint:nilerr // the page says why
	}
	found, err := search.after(ctx, position, &info)
	if errors.Is(err, jetstream.ErrDenied) {
		// A pipeline can run without permission to consume its sink. This is not an error, so that the rest of its page keeps updating.
		page.Unreadable = fmt.Sprintf("the host may not read stream %s: %v", search.stream, err)
		return page, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read stream %s: %w", search.stream, err)
	}
	page.Position, page.Restarted, page.PerSubject = formatPosition(found.position), found.restarted, info.PerSubject
	if after != "" && !found.restarted {
		page.Gap = outputGap{Skipped: found.skipped, Estimated: found.estimated, Removed: found.removed}
	}
	rowOf := sampleRow
	if kind == "results" {
		rowOf = resultRow
	}
	for i, m := range slices.Backward(found.messages) {
		row := rowOf(&m)
		if i+1 < len(found.messages) && found.messages[i+1].Seq == m.Seq {
			row.Following = page.Rows[len(page.Rows)-1].Following + 1
		}
		page.Rows = append(page.Rows, row)
	}
	return page, nil
}

func (r *router) consoleDefinition(ctx context.Context, name string) (*stored.Definition, error) {
	if !spec.IsName(name) { // huma checks the name only on the documented routes
		return nil, fmt.Errorf("%w: %q", definitions.ErrNoPipeline, name)
	}
	return r.definition(ctx, name)
}

// isOutputOf reports whether a pipeline's present generation sent a message. Other pipelines may share its subject.
func isOutputOf(d *stored.Definition, m *jetstream.Message) bool {
	return m.Header.Get(output.Pipeline) == d.Name && output.GenerationOf(m) == d.Generation
}

func formatPosition(s jetstream.StreamPosition) string { return fmt.Sprintf("%d@%d", s.Seq, s.Time) }

func parsePosition(text string) (s jetstream.StreamPosition, err error) {
	if text == "" {
		return s, nil
	}
	if _, err := fmt.Sscanf(text, "%d@%d", &s.Seq, &s.Time); err != nil {
		return s, newProblem(http.StatusUnprocessableEntity, fmt.Sprintf("after: %q is not the position of an earlier reply", text))
	}
	return s, nil
}

func resultRow(m *jetstream.Message) outputRow {
	result, ok := output.ReadResult(m.Data)
	if !ok {
		return outputRow{Sequence: m.Seq, Value: shorten(string(m.Data))}
	}
	return outputRow{
		Sample:   api.Sample{Key: shorten(result.Key), Start: result.Start, End: result.End},
		Sequence: m.Seq, Timing: result.Timing, Revision: result.Revision, Partial: result.Partial, Value: shorten(string(result.Value)),
		Recomputed: m.Header.Get(output.Recompute) != "", Deleted: result.Deleted,
	}
}

// sampleRow reads a late record, a rejected record or a rejected window.
func sampleRow(m *jetstream.Message) outputRow {
	text := func(header string) string { return shorten(output.Unescape(m.Header.Get(header))) }
	s := api.Sample{
		Reason: text(output.Reason), Source: text(output.Source), Subject: text(output.Subject), Key: text(output.Key),
		Payload: shorten(string(m.Data)),
	}
	// A header that is absent leaves its field empty: a record has no bounds, and a window no position.
	s.Position, _ = strconv.ParseUint(m.Header.Get(output.Position), 10, 64)
	s.Start, _ = time.Parse(time.RFC3339Nano, m.Header.Get(output.Start))
	s.End, _ = time.Parse(time.RFC3339Nano, m.Header.Get(output.End))
	return outputRow{Sample: s, Sequence: m.Seq}
}

func shorten(text string) string { return humanize.Truncate(text, shownBytes) }
