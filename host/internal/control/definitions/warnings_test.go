package definitions_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/jetstreamtest"
	"github.com/wasmark/wasmark/host/internal/nats/store"
)

// testStore is a store on the simulated broker.
type testStore struct {
	definitions.Store
	t *testing.T
}

func openStore(t *testing.T) testStore {
	t.Helper()
	table := store.Table{Stream: "CONTROL"}
	server := jetstreamtest.NewServer(jetstream.Config{Name: table.Stream, Subjects: []string{table.Subject(">")}, PerSubject: 1})
	table.Broker = server.Client(nil)
	return testStore{definitions.Store{Table: table}, t}
}

func (s testStore) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// apply stores a pipeline with some keys of the caller's, and returns its warnings, one on a line.
func (s testStore) apply(name, keys string, o definitions.ApplyOptions) (string, error) {
	s.t.Helper()
	text := fmt.Sprintf(`{name: %s, plugin: {ref: "builtin:stats"}, window: {type: tumbling, size: 10s}, %s}`, name, keys)
	files, err := spec.Parse(name, []byte(text))
	s.check(err)
	change, err := s.Apply(s.t.Context(), &definitions.Candidate{File: files[0]}, o)
	if err != nil {
		return "", err
	}
	return strings.Join(s.Warnings(s.t.Context(), change), "\n"), nil
}

// wantWarning applies a pipeline. With "" it wants no warning.
func (s testStore) wantWarning(name, keys string, o definitions.ApplyOptions, want string) {
	s.t.Helper()
	got, err := s.apply(name, keys, o)
	s.check(err)
	if !strings.Contains(got, want) || want == "" && got != "" {
		s.t.Errorf("%s warns %q, want %q", keys, got, want)
	}
}

const sink = ", sink: {stream: OUT, subject: out.a}"

var keep, reset = definitions.ApplyOptions{}, definitions.ApplyOptions{Reset: true}

func TestOtherSubjectsNeedAResetWithShards(t *testing.T) {
	s := openStore(t)
	sharded := func(subjects string) string {
		return "shards: 4, sources: [{stream: IN, subjects: [" + subjects + "]}]" + sink
	}
	s.wantWarning("p", sharded(`"c.{shard}.*", "d.{shard}.*"`), keep, "")
	s.wantWarning("p", sharded(`"d.{shard}.*", "c.{shard}.*"`), keep, "")
	for _, subjects := range []string{`"c.*.{shard}", "d.{shard}.*"`, `"c.{shard}.*", "e.{shard}.*"`, `"c.{shard}.*"`} {
		if _, err := s.apply("p", sharded(subjects), keep); !errors.Is(err, definitions.ErrNeedsReset) {
			t.Errorf("a change to %s gave %v", subjects, err)
		}
	}
	s.wantWarning("p", sharded(`"c.*.{shard}"`), reset, "")
}

func TestAChangeWarnsOfWhatItLeavesBehind(t *testing.T) {
	s := openStore(t)
	const before = "sources: [{stream: IN, subjects: [in.a]}], rejected: {subject: bad.a}" + sink
	for i, c := range []struct{ from, to, want string }{
		{"sources:", "owner: me, sources:", ""},
		{"in.a", "in.a, in.b", "open now will come out partial"},
		{"IN,", "IN, start: latest,", "`start` of IN has no effect"},
		{"out.a", "out.b", "results sent so far stay on out.a"},
		{"bad.a", "bad.b", "no longer find the records rejected so far"},
		{"OUT", "OTHER", "no longer find the records rejected so far"},
	} {
		name := fmt.Sprint("p", i)
		s.wantWarning(name, before, keep, "")
		s.wantWarning(name, strings.Replace(before, c.from, c.to, 1), keep, c.want)
	}
}

func TestANewReaderIsWarnedOfWhatEarlierRevisionsSent(t *testing.T) {
	s := openStore(t)
	const reader = "sources: [{pipeline: up}], sink: {stream: OUT, subject: sum}"
	s.wantWarning("up", "sources: [{stream: IN}], late: {allowed: 1s}"+sink, keep, "")
	s.wantWarning("up", "sources: [{stream: IN}]"+sink, keep, "")
	s.wantWarning("first", reader, keep, "revision 1 of up had another `emit`")
	s.wantWarning("up", "sources: [{stream: IN}]"+sink, reset, "")
	s.wantWarning("second", reader, keep, "")
	s.wantWarning("up", "sources: [{stream: IN}], sink: {stream: OUT, subject: out.b}", keep, "stay on out.a")
	s.wantWarning("third", reader, keep, "revision 3 of up had another sink")
}

func TestAResetWarnsOfRecordsThatItCannotReadAgain(t *testing.T) {
	s := openStore(t)
	b, ctx := s.Table.Broker, t.Context()
	fill := func(name string, perSubject int64) {
		s.check(b.Create(ctx, jetstream.Config{Name: name, Subjects: []string{name + ".*"}, PerSubject: perSubject}))
		_, err := b.Publish(ctx, name, jetstream.Message{Subject: name + ".a"}, jetstream.Message{Subject: name + ".b"},
			jetstream.Message{Subject: name + ".b"})
		s.check(err)
	}
	fill("IN", 0)
	const whole = "sources: [{stream: IN}]" + sink
	s.wantWarning("p", whole, keep, "")
	s.wantWarning("p", whole, reset, "")
	s.wantWarning("p", "sources: [{stream: IN, start: latest}]"+sink, reset, "is not read")

	s.check(b.Purge(ctx, "IN", "IN.*", 2))
	s.wantWarning("p", whole, reset, "no longer holds the messages that it stored before")
	s.wantWarning("new", whole, keep, "")
	info, err := b.Info(ctx, "IN")
	s.check(err)
	s.wantWarning("p", whole, definitions.ApplyOptions{Reset: true, From: time.Unix(0, info.Oldest)}, "")
	s.check(b.Purge(ctx, "IN", "IN.*", 0))
	s.wantWarning("p", whole, reset, "no longer holds any")

	fill("LAST", 1)
	s.wantWarning("p", "sources: [{stream: LAST}]"+sink, reset, "only the newest 1 of each subject")
}
