package definitions_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/stored"
)

const base = `{name: p, sources: [{stream: IN, subjects: ["in.*"]}], plugin: {ref: "builtin:stats"},
	window: {type: tumbling, size: 10s}, watermark: {lag: 1s}, sink: {stream: OUT, subject: out}}`

// candidate returns the base pipeline, with each old text replaced by the new one that follows it.
func (s testStore) candidate(oldNew ...string) *definitions.Candidate {
	s.t.Helper()
	files, err := spec.Parse("p.yaml", []byte(strings.NewReplacer(oldNew...).Replace(base)))
	s.check(err)
	return &definitions.Candidate{File: files[0], Digest: "first", Fingerprint: "first"}
}

func (s testStore) wantApplied(c *definitions.Candidate, o definitions.ApplyOptions, want string) *stored.Definition {
	s.t.Helper()
	change, err := s.Apply(s.t.Context(), c, o)
	s.check(err)
	d, err := s.Get(s.t.Context(), c.Name)
	s.check(err)
	if got := fmt.Sprintf("%s: revision %d, generation %d", change.Outcome, d.Revision, d.Generation); got != want {
		s.t.Errorf("got %q, want %q", got, want)
	}
	return d
}

// wantRefused also checks that the stored definition stays as it is.
func (s testStore) wantRefused(c *definitions.Candidate, o definitions.ApplyOptions, want string) error {
	s.t.Helper()
	before, _ := s.Get(s.t.Context(), c.Name)
	_, err := s.Apply(s.t.Context(), c, o)
	if err == nil || !strings.Contains(err.Error(), want) {
		s.t.Errorf("got %v, want %q", err, want)
	}
	if after, _ := s.Get(s.t.Context(), c.Name); after.Revision != before.Revision {
		s.t.Errorf("a refused change was stored as revision %d", after.Revision)
	}
	return err
}

func TestWhichChangesKeepTheState(t *testing.T) {
	for _, c := range []struct{ old, new, refusal string }{
		{"lag: 1s", "lag: 2s", ""},
		{"subject: out", "subject: other", ""},
		{`"in.*"`, `"in.>"`, ""},
		{"IN,", "IN, start: latest,", ""},
		{"size: 10s", "size: 5s", "the window has changed"},
		{"type: tumbling", "type: sliding, slide: 5s", "the window has changed"},
		{"stream: IN", "stream: OTHER", "the list of sources"},
		{"sources: [", "sources: [{stream: MORE}, ", "the list of sources"},
		{"IN,", `IN, until: "2030-01-01T00:00:00Z",`, "an `until` has changed"},
		{"lag: 1s", "lag: 1s, partition_by: subject", "partition_by has changed"},
		{`"in.*"]}]`, `"in.{shard}"]}], shards: 2`, "can move keys between the key groups"},
	} {
		t.Run(c.new, func(t *testing.T) {
			s := openStore(t)
			s.wantApplied(s.candidate(), keep, "created: revision 1, generation 1")
			changed := s.candidate(c.old, c.new)
			if c.refusal == "" {
				s.wantApplied(changed, keep, "configured: revision 2, generation 1")
				return
			}
			if err := s.wantRefused(changed, keep, c.refusal); !errors.Is(err, definitions.ErrNeedsReset) {
				t.Errorf("%v does not ask for a reset", err)
			}
			s.wantApplied(changed, reset, "reset: revision 2, generation 2")
		})
	}
}

func TestAnotherFingerprintNeedsAMigrationOrAMatchingCheckpoint(t *testing.T) {
	s := openStore(t)
	s.wantApplied(s.candidate(), keep, "created: revision 1, generation 1")
	c := s.candidate()
	c.Digest = "second"
	s.wantApplied(c, keep, "configured: revision 2, generation 1")
	c.Digest, c.Fingerprint = "third", "third"
	_ = s.wantRefused(c, keep, "keys or accumulators have changed")

	for _, migrates := range []bool{true, false} {
		c.Migrates, c.Checkpointed = migrates, !migrates
		if change, err := s.Plan(t.Context(), c, keep, nil); err != nil || change.Migrates != migrates {
			t.Errorf("the plan has Migrates %t, want %t; %v", change.Migrates, migrates, err)
		}
	}
}

func TestRevisionsAndGenerationsOnlyRise(t *testing.T) {
	s := openStore(t)
	s.wantApplied(s.candidate(), keep, "created: revision 1, generation 1")
	s.wantApplied(s.candidate(), keep, "unchanged: revision 1, generation 1")
	s.check(s.Edit(t.Context(), "p", func(d *stored.Definition) error {
		d.Paused = true
		return nil
	}))
	if !s.wantApplied(s.candidate(), reset, "reset: revision 2, generation 2").Paused {
		t.Error("a reset resumed the pipeline")
	}
	s.check(s.Delete(t.Context(), "p", nil))
	if s.wantApplied(s.candidate(), keep, "created: revision 3, generation 3").Paused {
		t.Error("a new pipeline inherited the pause of a deleted one")
	}
	if history, err := s.History(t.Context(), "p"); err != nil || len(history) != 1 {
		t.Errorf("a new pipeline has %d revisions; %v", len(history), err)
	}
}

func TestHistoryKeepsTheNewestRevisions(t *testing.T) {
	s := openStore(t)
	const applies = limit.Revisions + 3
	for i := range applies {
		_, err := s.Apply(t.Context(), s.candidate("lag: 1s", fmt.Sprintf("lag: %ds", i+1)), keep)
		s.check(err)
	}
	if d, err := s.Revision(t.Context(), "p", 3); err != nil || !strings.Contains(d.Spec, "lag: 3s") {
		t.Errorf("the oldest revision that is kept is %+v; %v", d, err)
	}
	if _, err := s.Revision(t.Context(), "p", 2); !errors.Is(err, definitions.ErrNoRevision) {
		t.Errorf("an older revision gave %v", err)
	}
}

func TestAnApplyForAnotherRevisionIsRefused(t *testing.T) {
	s := openStore(t)
	at := func(revision uint64) definitions.ApplyOptions { return definitions.ApplyOptions{Expected: &revision} }
	_ = s.wantRefused(s.candidate(), at(1), "does not exist")
	s.wantApplied(s.candidate(), at(0), "created: revision 1, generation 1")
	changed := s.candidate("lag: 1s", "lag: 2s")
	_ = s.wantRefused(changed, at(0), "is at revision 1")
	s.wantApplied(changed, at(1), "configured: revision 2, generation 1")
}

func TestAPipelineStaysFitForItsReaders(t *testing.T) {
	s := openStore(t)
	s.wantApplied(s.candidate(), keep, "created: revision 1, generation 1")
	read := definitions.ApplyOptions{Readers: []string{"reader"}}
	revising := s.candidate("sink:", "late: {allowed: 1s}, sink:")
	_ = s.wantRefused(s.candidate("subject: out", "subject: other"), read, "this sink is read by reader")
	_ = s.wantRefused(revising, read, "sends several revisions")
	read.Reset = true
	_ = s.wantRefused(s.candidate(), read, "add --cascade")
	read.Cascade = true
	_ = s.wantRefused(revising, read, "sends several revisions")
	s.wantApplied(s.candidate("subject: out", "subject: other"), read, "reset: revision 2, generation 2")
}

// reader returns a pipeline that reads another.
func (s testStore) reader(name, upstream string) *definitions.Candidate {
	s.t.Helper()
	return s.candidate("name: p", "name: "+name, `stream: IN, subjects: ["in.*"]`, "pipeline: "+upstream,
		" watermark: {lag: 1s},", "", "subject: out", "subject: "+name)
}

func TestALinkNeedsItsUpstreamAndMayNotCloseALoop(t *testing.T) {
	s := openStore(t)
	_ = s.wantRefused(s.reader("b", "p"), keep, "there is no pipeline named p")
	_, err := s.Plan(t.Context(), s.reader("b", "p"), keep, []string{"p"})
	s.check(err)
	for _, c := range []*definitions.Candidate{s.candidate(), s.reader("b", "p"), s.reader("c", "b")} {
		s.wantApplied(c, keep, "created: revision 1, generation 1")
	}
	_ = s.wantRefused(s.reader("p", "c"), reset, "c reads from p, so this pipeline would feed itself")
}

func TestFilesAreSortedByTheirLinksAndEachLoopIsReportedOnce(t *testing.T) {
	s := openStore(t)
	files := []*spec.File{s.reader("c", "b").File, s.reader("a", "stored").File, s.reader("b", "a").File}
	var order string
	for _, f := range definitions.InOrder(files) {
		order += f.Name
	}
	if err := definitions.CheckTogether(files); err != nil || order != "abc" {
		t.Errorf("the order is %s; %v", order, err)
	}

	files[1] = s.reader("a", "c").File
	err := definitions.CheckTogether(files)
	if err == nil || !strings.HasSuffix(err.Error(), "c reads from a, so this pipeline would feed itself") ||
		strings.Contains(err.Error(), "\n") {
		t.Errorf("a loop gave %v", err)
	}
}
