package server

import (
	"context"
	"errors"
	"net/http"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

type keyInput struct {
	PipelineParam
	Key string `query:"key" doc:"Leave it out for the empty key"`
}

func (r *router) key(ctx context.Context, in *keyInput) (*api.Key, error) {
	d, err := r.Host.Definitions.Get(ctx, in.Name)
	if err != nil {
		return nil, r.suggest(ctx, in.Name, err)
	}
	k, _, err := r.keyOf(ctx, d, in.Key)
	return k, err
}

// keyOf also returns the message of the newest result, or nil.
func (r *router) keyOf(ctx context.Context, d *stored.Definition, key string) (*api.Key, *jetstream.Message, error) {
	open, err := r.Statuses.Key(ctx, d.Name, key)
	if err != nil {
		return nil, nil, err
	}
	k := &api.Key{Name: d.Name, Key: key, Windows: []api.KeyWindow{}, More: open.More, FromCheckpoint: open.FromCheckpoint}
	k.Windows = append(k.Windows, convertAll(open.Windows, func(w *engine.WindowValue) api.KeyWindow { return api.KeyWindow(*w) })...)
	newest, err := r.newestResult(ctx, d, key)
	if err == nil {
		k.Newest = newest.Data
	} else if !errors.Is(err, jetstream.ErrNoMessage) && !errors.Is(err, jetstream.ErrNoStream) {
		k.NewestUnknown = err.Error()
	}
	return k, newest, nil
}

var errTooFarBack = errors.New("it is not among the newest results; with {key} in sink.subject, or with sink.bucket, it is always found")

// newestResult returns the last result of a key, or fails with [jetstream.ErrNoMessage] if there is none.
func (r *router) newestResult(ctx context.Context, d *stored.Definition, key string) (*jetstream.Message, error) {
	p := d.PipelineOrStub()
	isResult := func(m *jetstream.Message) bool {
		if !isOutputOf(d, m) {
			return false
		}
		result, ok := output.ReadResult(m.Data)
		return ok && result.Key == key
	}
	stream, subject := p.Sink.Stream, output.ResultSubject(p, key)
	if subject == p.Sink.Subject && p.Sink.Bucket != "" {
		stream, subject = spec.BucketStream(p.Sink.Bucket), output.BucketSubject(p.Sink.Bucket, key)
	}
	if m, err := r.Conn.Last(ctx, stream, subject); err != nil {
		return nil, err
	} else if !output.IsPacked(&m) && isResult(&m) {
		return &m, nil
	}
	if stream != p.Sink.Stream {
		return nil, jetstream.ErrNoMessage
	}
	info, err := r.Conn.Info(ctx, stream)
	if err != nil {
		return nil, err
	}
	if err := checkRetention(&info); err != nil {
		return nil, err
	}
	search := newestSearch{conn: r.Conn, stream: stream, filter: subject, wants: isResult}
	switch found, err := search.after(ctx, jetstream.StreamPosition{}, &info); {
	case err != nil:
		return nil, err
	case len(found.messages) > 0:
		return &found.messages[len(found.messages)-1], nil
	case found.estimated:
		return nil, errTooFarBack
	}
	return nil, jetstream.ErrNoMessage
}

// keyPage is [api.Key] for the console, with its values as text.
type keyPage struct {
	Windows        []windowRow `json:"windows"`
	More           bool        `json:"more,omitempty"`
	FromCheckpoint bool        `json:"from_checkpoint,omitempty"`
	Newest         *outputRow  `json:"newest,omitempty"`
	NewestUnknown  string      `json:"newest_unknown,omitempty"`
}

type windowRow struct {
	api.KeyWindow
	Value string `json:"value,omitempty"`
}

func (r *router) keyPage(w http.ResponseWriter, req *http.Request) {
	ctx, cancel := context.WithTimeout(req.Context(), outputsTimeout)
	defer cancel()
	var k *api.Key
	var newest *jetstream.Message
	d, err := r.consoleDefinition(ctx, req.PathValue("name"))
	if err == nil {
		k, newest, err = r.keyOf(ctx, d, req.URL.Query().Get("key"))
	}
	if err != nil {
		writeReply(w, nil, err)
		return
	}
	page := keyPage{Windows: []windowRow{}, More: k.More, FromCheckpoint: k.FromCheckpoint, NewestUnknown: k.NewestUnknown}
	for _, open := range k.Windows {
		page.Windows = append(page.Windows, windowRow{open, shorten(string(open.Value))})
	}
	if newest != nil {
		page.Newest = new(resultRow(newest))
	}
	writeJSON(w, page)
}
