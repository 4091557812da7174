package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/wasmark/wasmark/host/internal/core/access"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

type publishInput struct{ Body api.Publication }

func (r *router) publish(ctx context.Context, in *publishInput) (*api.Published, error) {
	plain := make([]jetstream.Message, len(in.Body.Messages))
	for i := range plain {
		plain[i] = in.Body.Messages[i].JetStreamMessage()
	}
	return r.store(ctx, in.Body.CreateStream, plain)
}

// takeFrames answers a request whose body is of [api.FramesType], and passes any other on.
func (r *router) takeFrames(ctx huma.Context, next func(huma.Context)) {
	if ctx.Header("Content-Type") != api.FramesType {
		next(ctx)
		return
	}
	_ = ctx.SetReadDeadline(time.Now().Add(uploadTimeout)) // huma ignores this error too
	request, w := humago.Unwrap(ctx)
	rawRoute(func(ctx context.Context, body []byte) (any, error) {
		createStream, plain, ok := api.ReadFrames(body)
		if !ok {
			return nil, newProblem(http.StatusBadRequest, "the request's body ends inside a frame")
		}
		return r.store(ctx, createStream, plain)
	})(w, request)
}

// store checks every message before it stores any.
func (r *router) store(ctx context.Context, createStream string, plain []jetstream.Message) (*api.Published, error) {
	if err := checkPublication(createStream, plain); err != nil {
		return nil, newProblem(http.StatusUnprocessableEntity, err.Error())
	}
	if err := checkPublisher(access.Of(ctx), createStream, plain); err != nil {
		return nil, err
	}
	targets, unrouted, err := r.targets(ctx, plain)
	out := &api.Published{Stored: map[string]int{}}
	if err == nil && len(unrouted) > 0 && createStream != "" {
		out.Created, err = r.createSource(ctx, createStream, unrouted)
		if err == nil {
			targets, unrouted, err = r.targets(ctx, plain)
		}
	}
	if err != nil {
		return nil, err
	}
	if len(unrouted) > 0 {
		return nil, newProblem(http.StatusNotFound,
			fmt.Sprintf("no stream takes the subject %s, so nothing would keep the message: create one with --create-stream %s",
				unrouted[0], r.likelyStream(ctx, unrouted[0])))
	}
	for i := range plain {
		if size, most := wireSize(&plain[i]), targets[i].MaxSize; size > most {
			return nil, newProblem(http.StatusRequestEntityTooLarge,
				fmt.Sprintf("a message on %s has %d bytes, and stream %s takes up to %d", plain[i].Subject, size, targets[i].Name, most))
		}
	}
	for start, end := 0, 0; start < len(plain); start = end {
		for end < len(plain) && targets[end] == targets[start] {
			end++
		}
		name := targets[start].Name
		if err := r.Conn.Store(ctx, plain[start:end]); err != nil {
			return nil, fmt.Errorf("publish to %s: %w; some of these %d message(s) may be stored", name, err, len(plain))
		}
		out.Stored[name] += end - start
	}
	return out, nil
}

func checkPublisher(caller *access.Token, createStream string, messages []jetstream.Message) error {
	if createStream != "" && !caller.HasStream(createStream) {
		return caller.Deny("stream %s", createStream)
	}
	for i := range messages {
		if subject := messages[i].Subject; !caller.HasSubjects(subject) {
			return caller.Deny("subject %s", subject)
		}
	}
	return nil
}

// wireSize returns the size that the broker compares with its limit.
func wireSize(m *jetstream.Message) int {
	if len(m.Header) == 0 {
		return m.Size()
	}
	return m.Size() + len("NATS/1.0\r\n\r\n")
}

var headerName = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")

func checkPublication(createStream string, messages []jetstream.Message) error {
	if len(messages) > limit.PublishMessages {
		return fmt.Errorf("the request has too many messages: the limit is %d", limit.PublishMessages)
	}
	for i := range messages {
		if err := spec.CheckPublish(messages[i].Subject); err != nil {
			return err
		}
		for _, f := range messages[i].Header {
			switch {
			case !headerName.MatchString(f.Name) || strings.ContainsAny(f.Value, "\r\n"):
				return fmt.Errorf("the header %q cannot be sent: its name must be one word, and its value one line", f.Name)
			case api.IsBrokerHeader(f.Name):
				return fmt.Errorf("the header %s is an order to JetStream, which can remove messages or send them elsewhere: "+
					"use a NATS client for it", f.Name)
			}
		}
	}
	return spec.CheckStream(createStream)
}

// targets returns the stream that takes each message, and the subjects that none takes.
func (r *router) targets(ctx context.Context, messages []jetstream.Message) (targets []*jetstream.Info, unrouted []string, err error) {
	var known []*jetstream.Info
	for i := range messages {
		subject := messages[i].Subject
		at := slices.IndexFunc(known, func(s *jetstream.Info) bool { return covered(s.Subjects, subject) })
		if at < 0 && !slices.Contains(unrouted, subject) {
			names, err := r.Conn.StreamsOn(ctx, subject)
			if err != nil {
				return nil, nil, fmt.Errorf("find the stream for %s: %w", subject, err)
			}
			if len(names) == 0 {
				unrouted = append(unrouted, subject)
				continue
			}
			if caller := access.Of(ctx); !caller.HasStream(names[0]) {
				return nil, nil, caller.Deny("the stream that takes %s", subject)
			}
			info, err := r.Conn.Info(ctx, names[0])
			if err != nil {
				return nil, nil, fmt.Errorf("look up stream %s: %w", names[0], err)
			}
			at, known = len(known), append(known, &info)
		}
		if at >= 0 {
			targets = append(targets, known[at])
		}
	}
	return targets, unrouted, nil
}

func covered(filters []string, name string) bool {
	return slices.ContainsFunc(filters, func(f string) bool { return subject.Covers(f, name) })
}

// sourceFilters returns the subjects that the pipelines read, by stream.
func (r *router) sourceFilters(ctx context.Context) map[string][]string {
	filters := map[string][]string{}
	for _, p := range r.pipelines(ctx) {
		for _, s := range p.PipelineOrStub().Sources {
			if s.Stream != "" {
				filters[s.Stream] = append(filters[s.Stream], s.Subjects...)
			}
		}
	}
	return filters
}

// likelyStream suggests a name for the stream to create for a subject. It prefers a missing stream that a pipeline is waiting for,
// and otherwise derives a name from the subject.
func (r *router) likelyStream(ctx context.Context, subject string) string {
	first, _, _ := strings.Cut(subject, ".")
	best, filters := strings.ToUpper(first), r.sourceFilters(ctx)
	_, named := filters[best]
	for _, name := range slices.Sorted(maps.Keys(filters)) {
		reads := covered(filters[name], subject)
		if !reads && (named || len(filters[name]) > 0) {
			continue
		}
		if _, err := r.Conn.Info(ctx, name); errors.Is(err, jetstream.ErrNoStream) {
			best, named = name, true
			if reads {
				break
			}
		}
	}
	return best
}

// createSource creates a stream for the subjects that pipelines read from it, and for the unrouted subjects. It widens an unrouted
// subject such as a.b to a.>, unless an existing stream or a pipeline's sink uses a subject under that.
func (r *router) createSource(ctx context.Context, name string, unrouted []string) ([]string, error) {
	if info, err := r.Conn.Info(ctx, name); err == nil {
		return nil, newProblem(http.StatusConflict,
			fmt.Sprintf("stream %s exists, and takes %s but not %s: publish under those, or add the subject with `nats stream edit %[1]s`",
				name, strings.Join(info.Subjects, ", "), unrouted[0]))
	}
	caller := access.Of(ctx)
	subjects := slices.DeleteFunc(r.sourceFilters(ctx)[name], func(f string) bool {
		return strings.ContainsAny(f[:1], "*>$") || !caller.HasSubjects(f)
	})
	var sinks []string
	for _, p := range r.Host.Pipelines() {
		if p := p.PipelineOrStub(); p.Sink.Stream != name {
			sinks = append(sinks, p.Sink.Subject, p.Late.Subject, p.Rejected.Subject)
		}
	}
	for _, subject := range unrouted {
		if covered(subjects, subject) {
			continue
		}
		if first, _, deeper := strings.Cut(subject, "."); deeper && caller.HasSubjects(first+".>") {
			taken, err := r.Conn.StreamsOn(ctx, first+".>")
			if err == nil && len(taken) == 0 &&
				!slices.ContainsFunc(sinks, func(s string) bool { return strings.HasPrefix(s, first+".") }) {
				subject = first + ".>"
			}
		}
		subjects = append(subjects, subject)
	}
	subjects = subject.Disjoint(subjects)
	if err := r.Conn.Create(ctx, jetstream.Config{Name: name, Subjects: subjects}); err != nil {
		return nil, fmt.Errorf("create stream %s for %s: %w", name, strings.Join(subjects, ", "), err)
	}
	r.log(ctx).Info("stream created", "stream", name, "subjects", subjects)
	return subjects, nil
}
