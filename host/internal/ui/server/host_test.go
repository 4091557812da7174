package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/admin"
	"github.com/wasmark/wasmark/host/internal/control/cluster"
	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/control/status"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/lineage/service"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/settings"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/tools/records"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

var quiet = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// startBroker returns a connection to an embedded broker.
func startBroker(t testing.TB) *natsclient.Conn {
	conn := must(natsclient.Open(t.Context(), settings.Settings{DataDir: t.TempDir(), NATSListen: "127.0.0.1:0", Sync: time.Minute}, quiet))
	t.Cleanup(conn.Close)
	return conn
}

// startHost returns a host that can run no plugin, and a client of its API.
func startHost(t testing.TB, conn *natsclient.Conn) (*cluster.Host, *api.Client) {
	host := must(cluster.Start(t.Context(), cluster.Options{Broker: conn, Log: quiet, Name: "h", Prefix: "W",
		Lease: time.Minute, CheckpointInterval: time.Minute}))
	statuses := must(status.NewCollector(host, conn))
	s := must(Listen("127.0.0.1:0", settings.API{}, quiet))
	s.Attach(Backend{
		Host: host, Admin: admin.New(host), Statuses: statuses, Catalog: service.New(host, statuses, conn, "wasmark"), Conn: conn,
	})
	t.Cleanup(func() {
		s.Close()
		statuses.Close()
		if err := host.Close(); err != nil {
			t.Error(err)
		}
	})
	return host, must(api.NewClient(s.URL(), "", ""))
}

func wantProblem(t *testing.T, err error, status int, text string) {
	t.Helper()
	if p, ok := errors.AsType[*api.Problem](err); !ok || p.Status != status || !strings.Contains(p.Detail, text) {
		t.Errorf("got %#v, want status %d with %q", err, status, text)
	}
}

func message(subject, payload string, header ...string) api.Message {
	m := api.Message{Subject: subject, Payload: api.Payload(records.NewPayload([]byte(payload)))}
	if len(header) > 0 {
		m.Headers = map[string][]string{header[0]: header[1:]}
	}
	return m
}

func TestPublishStoresAllOrNothingOfWhatItCanCheck(t *testing.T) {
	conn := startBroker(t)
	_, client := startHost(t, conn)
	publish := func(messages ...api.Message) error {
		all := api.Publication{Messages: append([]api.Message{message("in.a", "first")}, messages...), CreateStream: "IN"}
		var plain []jetstream.Message
		for _, m := range all.Messages {
			plain = append(plain, m.JetStreamMessage())
		}
		_, err := client.Publish(t.Context(), "IN", plain)
		if err != nil { // the body in JSON must be refused alike
			if _, other := api.Call[api.Published](t.Context(), client, "POST", "/v1/messages", all); fmt.Sprint(other) != err.Error() {
				t.Errorf("frames are refused with %q, and JSON with %q", err, other)
			}
		}
		return err
	}
	if err := publish(); err != nil {
		t.Fatal(err)
	}
	for _, subject := range []string{"_wasmark.W_CONTROL.spec.p", "_wasmark.W.host.h", "$JS.API.INFO", "$SYS.x", "$KV.b.k", "_INBOX.x"} {
		wantProblem(t, publish(message(subject, "")), http.StatusUnprocessableEntity, "reserved")
	}
	for subject, why := range map[string]string{"in.*": "wildcard", "in.a b": "space", "in.a\r\nPUB": "control", "": "empty",
		strings.Repeat("s", 1025): "longer"} {
		wantProblem(t, publish(message(subject, "")), http.StatusUnprocessableEntity, why)
	}
	wantProblem(t, publish(message("in.a", "", "nats-rollup", "all")), http.StatusUnprocessableEntity, "order to JetStream")
	wantProblem(t, publish(message("in.a", "", "A", "b\r\nC: d")), http.StatusUnprocessableEntity, "one line")
	wantProblem(t, publish(message("other.a", "")), http.StatusConflict, "takes in.> but not other.a")

	most := int(conn.NC.MaxPayload()) - len("NATS/1.0\r\nA: b\r\n\r\n")
	wantProblem(t, publish(message("in.a", strings.Repeat("x", most+1), "A", "b")), http.StatusRequestEntityTooLarge,
		"stream IN takes up to")
	many := make([]api.Message, limit.PublishMessages)
	for i := range many {
		many[i] = message("in.a", "")
	}
	wantProblem(t, publish(many...), http.StatusUnprocessableEntity, "the limit is 1000")
	if err := errors.Join(publish(many[1:]...), publish(message("in.a", strings.Repeat("x", most), "A", "b"))); err != nil {
		t.Fatal(err)
	}
	if got := must(conn.Info(t.Context(), "IN")).Msgs; got != 1+limit.PublishMessages+2 {
		t.Errorf("the stream holds %d messages", got)
	}
}

func TestTailsAtTheirLimit(t *testing.T) {
	_, client := startHost(t, startBroker(t))
	publish := func(payload string) {
		must(client.Publish(t.Context(), "IN", []jetstream.Message{{Subject: "in.a", Data: []byte(payload)}}))
	}
	publish("old")
	tail := func(t api.Tail, begun func()) (payloads string, err error) {
		err = client.Tail(context.Background(), t, begun, func(s *api.Stored) error { payloads += *s.Text; return nil })
		return payloads, err
	}
	var begun, ended sync.WaitGroup
	begun.Add(limit.Tails)
	for range limit.Tails {
		ended.Go(func() {
			if got, err := tail(api.Tail{Stream: "IN", From: "now", Count: 1}, begun.Done); got != "new" || err != nil {
				t.Errorf("got %q and %v", got, err)
			}
		})
	}
	begun.Wait()
	_, err := tail(api.Tail{Stream: "IN", NoFollow: true}, func() {})
	wantProblem(t, err, http.StatusTooManyRequests, "100 tails")
	publish("new")
	ended.Wait()
	if got, err := tail(api.Tail{Subject: "in.*", NoFollow: true}, func() {}); got != "oldnew" || err != nil {
		t.Errorf("afterwards, got %q and %v", got, err)
	}
	for _, own := range []api.Tail{{Stream: "W_CONTROL"}, {Subject: "_wasmark.W_OBJECTS.>"}} {
		_, err = tail(own, func() {})
		wantProblem(t, err, http.StatusForbidden, "the hosts' own records")
	}
}

func countPipeline(name, owner string) *spec.File {
	return must(spec.Parse(name, fmt.Appendf(nil,
		`{name: %s, owner: %s, labels: {tier: gold}, sources: [{stream: IN}], window: {type: tumbling, size: 10s},
		plugin: {ref: "builtin:stats", config: {time: t, key: k, aggregates: {n: count}}}, sink: {stream: OUT, subject: out.%[1]s}}`, name, owner)))[0]
}

// storePaused stores pipelines that need no plugin, and waits until each has its host.
func storePaused(t testing.TB, host *cluster.Host, client *api.Client, n int) {
	for i := range n {
		f := countPipeline(fmt.Sprint("p", i), "me")
		d := stored.Definition{
			Version: stored.DefinitionVersion, Name: f.Name, Revision: 1, Generation: 1, Spec: string(f.YAML()), Paused: true,
		}
		must(host.Definitions.Table.Swap(t.Context(), stored.DefinitionPrefix+d.Name, 0, d))
	}
	var waits retry.Retrier
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err := waits.Do(ctx, "pause", func() error {
		for _, p := range must(client.List(ctx, "")) {
			if p.State != api.Paused || p.Host == "" {
				return fmt.Errorf("%s is %s on host %q", p.Name, p.State, p.Host)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestHistoryKeepsItsLimit(t *testing.T) {
	host, client := startHost(t, startBroker(t))
	storePaused(t, host, client, 1)
	for i := range limit.Revisions + 1 {
		must(host.Definitions.Apply(t.Context(), &definitions.Candidate{File: countPipeline("p0", fmt.Sprint("owner", i+2))},
			definitions.ApplyOptions{}))
	}
	kept := must(client.History(t.Context(), "p0")).Revisions
	for i, r := range kept {
		if len(kept) != limit.Revisions+1 || r.Revision != uint64(i+2) || !strings.Contains(r.Spec, fmt.Sprintf("owner%d\n", r.Revision)) {
			t.Fatalf("entry %d of %d is %+v", i, len(kept), r)
		}
	}
	_, err := client.Rollback(t.Context(), "p0", api.Rollback{To: 1})
	wantProblem(t, err, http.StatusNotFound, "revisions 2 to 12 are kept")
}

func TestOfEditsToOneRevisionOneWins(t *testing.T) {
	host, client := startHost(t, startBroker(t))
	storePaused(t, host, client, 1)
	const editors = 8
	errs := make(chan error)
	for i := range editors {
		go func() {
			_, err := host.Definitions.Apply(t.Context(), &definitions.Candidate{File: countPipeline("p0", fmt.Sprint("editor", i))},
				definitions.ApplyOptions{Expected: new(uint64(1))})
			errs <- err
		}()
	}
	refused := 0
	for range editors {
		if errors.Is(<-errs, stored.ErrStale) {
			refused++
		}
	}
	if revision := must(client.Status(t.Context(), "p0")).Revision; refused != editors-1 || revision != 2 {
		t.Errorf("%d were refused, and the revision is %d", refused, revision)
	}
}

func TestAnAnswerLargerThanAMessageArrivesWhole(t *testing.T) {
	conn := startBroker(t)
	var answer []byte
	for i := 0; len(answer) < 5*int(conn.NC.MaxPayload()); i++ {
		answer = append(answer, pluginstore.Digest(fmt.Append(nil, i))...)
	}
	stop := must(conn.Answer("ask", func([]byte) []byte { return answer }))
	if got := must(conn.Ask(t.Context(), "ask", nil)); string(got) != string(answer) {
		t.Errorf("got %d bytes for %d", len(got), len(answer))
	}
	stop()
	if _, err := conn.Ask(t.Context(), "ask", nil); err == nil {
		t.Error("an answer came from nobody")
	}
}

// BenchmarkList lists 5,000 paused pipelines of two hosts.
func BenchmarkList(b *testing.B) {
	conn := startBroker(b)
	host, client := startHost(b, conn)
	_, other := startHost(b, conn)
	storePaused(b, host, other, 5000)
	start := time.Now()
	must(client.List(b.Context(), ""))
	first := time.Since(start)
	for b.Loop() {
		if n := len(must(client.List(b.Context(), "tier=gold"))); n != 5000 {
			b.Fatalf("listed %d", n)
		}
	}
	b.ReportMetric(float64(first.Milliseconds()), "ms-first")
}
