package sourcereader_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/jetstreamtest"
	"github.com/wasmark/wasmark/host/internal/run/sourcereader"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// pipeline reads the streams A and B. Tests name a message by its stream and sequence, as in A3.
type pipeline struct {
	*jetstreamtest.Server
	t       *testing.T
	began   time.Time
	streams sourcereader.SharedStreams
	sources []sourcereader.Source

	merge    *sourcereader.Merge
	start    stored.InputPosition
	position stored.InputPosition
	journal  []stored.InputPosition
}

// withPipeline runs a test twice: with dedicated consumers, and with shared ones.
func withPipeline(t *testing.T, test func(*pipeline)) {
	t.Helper()
	for name, shareFrom := range map[string]int{"dedicated": 100, "shared": 1} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := &pipeline{Server: jetstreamtest.NewServer(streamConfig("A"), streamConfig("B")), t: t, began: time.Now()}
				p.streams.ShareFrom = shareFrom
				defer p.close()
				test(p)
			})
		})
	}
}

func streamConfig(name string) jetstream.Config {
	return jetstream.Config{Name: name, Subjects: []string{name + ".>"}}
}

func (p *pipeline) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// publish stores a message on each subject, a millisecond apart.
func (p *pipeline) publish(subjects ...string) {
	for _, subject := range subjects {
		time.Sleep(time.Millisecond)
		p.publishAt(time.Since(p.began), subject)
	}
}

// publishAt stores a message now, whose arrival is a given time after the test began.
func (p *pipeline) publishAt(at time.Duration, subject string) {
	_, err := p.Append(subject[:1], jetstream.Message{Subject: subject, Time: p.began.Add(at).UnixNano()})
	p.must(err)
}

// bind makes the pipeline's sources, which start at their earliest messages.
func (p *pipeline) bind(sources ...sourcereader.Source) {
	p.sources = sources
	for i := range sources {
		cursor, err := sources[i].Bind(p.t.Context(), p.Client(nil), &sourcereader.Start{})
		p.must(err)
		p.start.Cursors = append(p.start.Cursors, cursor)
	}
	p.position = p.start
}

// open starts a run at a position, in place of the present run.
func (p *pipeline) open(from stored.InputPosition, path ...stored.InputPosition) {
	p.close()
	p.merge = sourcereader.Open(p.t.Context(), p.sources, from, path, options(p.Client(nil), &p.streams))
}

func (p *pipeline) close() {
	if p.merge != nil {
		p.merge.Close()
		p.merge = nil
		synctest.Wait()
	}
}

// read takes steps for a minute or until one fails, with at most one message in each.
func (p *pipeline) read() (messages string, err error) {
	if p.merge == nil {
		p.open(p.position)
	}
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Minute)
	defer cancel()
	var names []string
	for err == nil && !p.position.Ended() {
		var step sourcereader.Step
		step, err = p.merge.Next(ctx, func(input int, m *jetstream.Message) bool {
			names = append(names, fmt.Sprint(p.sources[input].Stream, m.Seq))
			return false
		})
		if err == nil {
			p.position = step.Position
		}
		if step.Journal {
			p.journal = append(p.journal, step.Position)
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	return strings.Join(names, " "), err
}

func (p *pipeline) wantRead(want string) {
	p.t.Helper()
	if got, err := p.read(); got != want || err != nil {
		p.t.Fatalf("read %q and then %v, want %q", got, err, want)
	}
}

var sourceA, sourceB = sourcereader.Source{Stream: "A"}, sourcereader.Source{Stream: "B"}

func TestMessagesAreMergedByArrivalAndThenBySource(t *testing.T) {
	withPipeline(t, func(p *pipeline) {
		for _, at := range []time.Duration{2, 3, 3, 7} {
			p.publishAt(at, "A.x")
		}
		for _, at := range []time.Duration{1, 3, 4, 5, 6, 6, 7} {
			p.publishAt(at, "B.x")
		}
		p.bind(sourceA, sourceB)
		p.wantRead("B1 A1 A2 A3 B2 B3 B4 B5 B6 A4 B7")
		if len(p.journal) > 0 {
			p.t.Errorf("the stored input decides this order, but the journal is %v", p.journal)
		}
	})
}

func TestASourceTakesOnlyItsOwnMessages(t *testing.T) {
	withPipeline(t, func(p *pipeline) {
		// The consumer gets A.*.*, because JetStream refuses filters that overlap.
		p.bind(sourcereader.Source{Stream: "A", Filters: []string{"A.x.*", "A.*.x"}}, sourceB)
		p.publish("A.x.y", "A.y.y", "A.x.x", "A.y.x", "A.z")
		_, err := p.Append("B", jetstream.Message{Subject: jetstream.Private("B", "marker.q")})
		p.must(err)
		p.wantRead("A1 A3 A4")
		if a := p.position.Cursors[0]; a.Seq != 5 || a.Count != 3 {
			p.t.Errorf("the cursor is %+v, and should have passed the other subjects", a)
		}
	})
}

func TestTheClockReachesADueTimeWithoutMessages(t *testing.T) {
	withPipeline(t, func(p *pipeline) {
		p.bind(sourceA, sourceB)
		p.open(p.start)
		due := time.Now().Add(5 * time.Second)
		p.merge.SetDue(due.UnixNano())
		step, err := p.merge.Next(p.t.Context(), nil)
		clock := step.Position.Clock
		if err != nil || clock < due.UnixNano() || clock >= time.Now().UnixNano() || time.Since(due) > time.Second {
			p.t.Errorf("%v after the due time, the step is %+v, %v", time.Since(due), step, err)
		}
	})
}

func TestTheEndOfASourceIsAJournalStep(t *testing.T) {
	withPipeline(t, func(p *pipeline) {
		p.publish("A.x", "B.x", "A.x", "A.x", "B.x")
		p.bind(sourcereader.Source{Stream: "A", Until: p.began.Add(3 * time.Millisecond)}, sourceB)
		p.wantRead("A1 B1 A2 B2")
		if len(p.journal) != 1 || !p.journal[0].Cursors[0].Ended || p.journal[0].Cursors[1].Count != 1 {
			p.t.Errorf("the journal is %+v", p.journal)
		}
	})
}

func TestTheReplayPathRepeatsAnOrderThatTheInputDoesNotGive(t *testing.T) {
	withPipeline(t, func(p *pipeline) {
		p.bind(sourceA, sourceB)
		p.publish("A.x", "A.x", "A.x")
		p.wantRead("A1 A2 A3")
		p.publishAt(1500*time.Microsecond, "B.x") // it was still being stored while the merge went on
		p.publish("A.x")
		p.wantRead("B1 A4")
		path := append(slices.Clone(p.journal), p.position)

		p.open(p.start)
		p.wantRead("A1 B1 A2 A3 A4")

		p.publish("B.x")
		p.open(p.start, path...)
		p.wantRead("A1 A2 A3 B1 A4 B2")
		if p.merge.Replaying() {
			p.t.Error("the merge is still replaying")
		}
	})
}

func TestAMirrorThatLagsHoldsTheOtherSourcesBack(t *testing.T) {
	withPipeline(t, func(p *pipeline) {
		p.Describe("B", func(info *jetstream.Info) { info.Mirror = &jetstream.Mirror{Origin: "FAR", Lag: 1} })
		p.bind(sourceA, sourceB)
		p.publishAt(2, "A.x")
		p.wantRead("")
		p.publishAt(1, "B.x")
		p.Describe("B", func(info *jetstream.Info) { info.Mirror = &jetstream.Mirror{Origin: "FAR"} })
		p.wantRead("B1 A1")
	})
}
