package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/core/access"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// follower reads one stream for one tail request.
type follower struct {
	broker         jetstream.Broker
	stream, filter string
	wants          func(*jetstream.Message) bool
	unpacks        bool // each packed result is sent as a message of its own

	created int64 // 0 until the stream exists
	next    uint64
	last    uint64 // the last sequence to send, if NoFollow is set
}

func (r *router) tail(ctx context.Context, in *api.Tail) (lineWriter, error) {
	f, err := r.follower(ctx, in)
	if err == nil {
		err = f.seek(ctx, in)
	}
	if err != nil {
		return nil, err
	}
	if r.tails.Add(1) > limit.Tails {
		r.tails.Add(-1)
		return nil, newProblem(http.StatusTooManyRequests,
			fmt.Sprintf("this host serves %d tails already, which is the limit: end one, or ask another host", limit.Tails))
	}
	return func(ctx context.Context, lines *json.Encoder, flush func()) {
		defer r.tails.Add(-1)
		end, err := api.TailLine{End: true}, f.follow(ctx, in, lines, flush)
		if err := cmp.Or(context.Cause(ctx), err); err != nil {
			end.Error = err.Error()
		}
		_ = lines.Encode(end) // this fails only if the client has disconnected
	}, nil
}

func (r *router) follower(ctx context.Context, in *api.Tail) (*follower, error) {
	switch {
	case (in.Pipeline == "") == (in.Stream == "" && in.Subject == ""):
		return nil, newProblem(http.StatusUnprocessableEntity, "name a pipeline, or else a stream or a subject")
	case in.Pipeline != "":
		return r.pipelineFollower(ctx, in)
	case !isAdmin(ctx):
		return nil, newProblem(http.StatusForbidden,
			"the read token may follow pipelines' outputs, but no stream or subject: use the admin token")
	}
	f := &follower{broker: r.Conn, stream: in.Stream, filter: cmp.Or(in.Subject, ">")}
	if err := errors.Join(spec.CheckStream(f.stream), spec.CheckFilter(f.filter)); err != nil {
		return nil, newProblem(http.StatusUnprocessableEntity, err.Error())
	}
	caller := access.Of(ctx)
	if f.stream != "" && !caller.HasStream(f.stream) {
		return nil, caller.Deny("stream %s", f.stream)
	}
	if !caller.HasSubjects(f.filter) {
		return nil, caller.Deny("subject %s", f.filter)
	}
	if f.stream == "" {
		switch names, err := r.streamsOn(ctx, f.filter); {
		case err != nil:
			return nil, err
		case len(names) == 0:
			return nil, newProblem(http.StatusNotFound, "no stream takes the subject "+f.filter)
		case len(names) > 1:
			return nil, refusal.Errorf("%s lies in the streams %s: choose one with --stream", f.filter, strings.Join(names, ", "))
		default:
			f.stream = names[0]
		}
	}
	if r.Host.Owns(f.stream) {
		return nil, newProblem(http.StatusForbidden, f.stream+" holds the hosts' own records, which the API does not hand out")
	}
	const private = "_wasmark."
	f.wants = func(m *jetstream.Message) bool {
		return caller.Scope == nil && strings.HasPrefix(f.filter, private) || !strings.HasPrefix(m.Subject, private)
	}
	return f, nil
}

func (r *router) pipelineFollower(ctx context.Context, in *api.Tail) (*follower, error) {
	d, err := r.definition(ctx, in.Pipeline)
	if err != nil {
		return nil, err
	}
	p := d.PipelineOrStub()
	filter := outputFilter(p, in.Output)
	if filter == "" {
		return nil, refusal.Errorf("%s has no `%s.subject`, so those records are only counted: `wasmark status %[1]s` shows the newest",
			d.Name, in.Output)
	}
	// Other pipelines may share the subject, and this one may leave the caller's scope.
	wants := func(m *jetstream.Message) bool {
		return m.Header.Get(output.Pipeline) == d.Name && r.Admin.Sees(ctx, d.Name)
	}
	return &follower{broker: r.Conn, stream: p.Sink.Stream, filter: filter, wants: wants, unpacks: true}, nil
}

// outputFilter returns the subjects of a pipeline's results, late or rejected records. It is empty if they are not kept.
func outputFilter(p *spec.Pipeline, kind string) string {
	return map[string]string{"results": output.ResultFilter(p), "late": p.Late.Subject, "rejected": p.Rejected.Subject}[kind]
}

// checkRetention refuses a stream that cannot be read without harm.
func checkRetention(info *jetstream.Info) error {
	if info.Retention != "limits" {
		return refusal.Errorf("stream %s has %s retention, under which reading a message can remove it", info.Name, info.Retention)
	}
	return nil
}

// seek finds the first sequence to send and, with NoFollow, the last. It runs before the reply starts, so that a client which then
// publishes cannot miss its own message.
func (f *follower) seek(ctx context.Context, in *api.Tail) error {
	since, err := time.Parse(time.RFC3339Nano, in.From)
	if err != nil && in.From != "start" && in.From != "now" {
		return newProblem(http.StatusUnprocessableEntity,
			fmt.Sprintf("from: %q is not start, now, or a time such as 2026-03-01T10:00:00Z", in.From))
	}
	f.next = 1
	info, err := f.broker.Info(ctx, f.stream)
	if errors.Is(err, jetstream.ErrNoStream) && in.Pipeline != "" {
		return nil // the pipeline will create it
	} else if err != nil {
		return fmt.Errorf("look up stream %s: %w", f.stream, err)
	}
	if err := checkRetention(&info); err != nil {
		return err
	}
	f.created = info.Created
	if in.From != "start" {
		f.next = info.Last + 1
	}
	if !since.IsZero() {
		if m, err := f.broker.Since(ctx, f.stream, since); err == nil {
			f.next = m.Seq
		} else if !errors.Is(err, jetstream.ErrNoMessage) {
			return err
		}
	}
	if in.NoFollow {
		m, err := f.broker.Last(ctx, f.stream, f.filter)
		f.last = m.Seq
		if !errors.Is(err, jetstream.ErrNoMessage) {
			return err
		}
	}
	return nil
}

// reopenPause is the time between a tail's attempts while the broker or the stream is unavailable.
const reopenPause = 200 * time.Millisecond

func (f *follower) follow(ctx context.Context, in *api.Tail, lines *json.Encoder, flush func()) error {
	flush()
	sent := uint64(0)
	done := func() bool { return in.NoFollow && f.next > f.last || in.Count > 0 && sent == in.Count }
	if done() {
		return nil
	}
	for messages, err := range f.batches(ctx) {
		if err != nil {
			return err
		}
		for i := range messages {
			m := &messages[i]
			f.next = m.Seq + 1
			for one := range f.linesOf(m) {
				if err := lines.Encode(api.TailLine{Message: storedOf(f.stream, one)}); err != nil {
					return err
				}
				sent++
				if sent == in.Count {
					break
				}
			}
			if done() {
				return nil
			}
		}
		flush()
	}
	return ctx.Err()
}

// linesOf yields what is sent for a message of the stream.
func (f *follower) linesOf(m *jetstream.Message) iter.Seq[*jetstream.Message] {
	switch {
	case !f.wants(m):
		return slices.Values([]*jetstream.Message{})
	case f.unpacks:
		return output.Unpack(m)
	}
	return slices.Values([]*jetstream.Message{m})
}

// batches yields the messages from f.next on. It reopens the consumer after a reconnection or a leader election.
func (f *follower) batches(ctx context.Context) iter.Seq2[[]jetstream.Message, error] {
	return func(yield func([]jetstream.Message, error) bool) {
		for again := true; again; again = retry.Sleep(ctx, reopenPause) == nil {
			consumer, err := f.open(ctx)
			if _, refused := errors.AsType[refusal.Error](err); refused || errors.Is(err, jetstream.ErrDenied) {
				yield(nil, err)
				return
			} else if err != nil {
				continue
			}
			messages, err := consumer.Read(ctx)
			for err == nil && yield(messages, nil) {
				messages, err = consumer.Read(ctx)
			}
			consumer.Close()
			if err == nil {
				return
			}
		}
	}
}

func (f *follower) open(ctx context.Context) (jetstream.Consumer, error) {
	info, err := f.broker.Info(ctx, f.stream)
	if f.created != 0 && (errors.Is(err, jetstream.ErrNoStream) || err == nil && info.Created != f.created) {
		return nil, refusal.Errorf("stream %s has been deleted", f.stream)
	} else if err != nil {
		return nil, err
	}
	f.created = info.Created
	return f.broker.Consume(ctx, f.stream, []string{f.filter}, f.next)
}

func storedOf(streamName string, m *jetstream.Message) *api.Stored {
	return &api.Stored{Stream: streamName, Sequence: m.Seq, Arrival: time.Unix(0, m.Time).UTC(), Message: api.MessageOf(m)}
}
