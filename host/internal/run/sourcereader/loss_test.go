package sourcereader_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/sourcereader"
)

func (p *pipeline) removeFromA(seqs ...uint64) {
	p.Remove("A", func(m jetstream.Message) bool { return slices.Contains(seqs, m.Seq) })
}

func (p *pipeline) wantLoss(before, cause string) {
	p.t.Helper()
	got, err := p.read()
	if e := fatal.As(err); got != before || e == nil || e.Risk != fatal.RiskInput || !strings.Contains(e.Cause, cause) {
		p.t.Fatalf("read %q and then %v, want %q and then %q", got, err, before, cause)
	}
}

func TestEachKindOfLossIsFatalAndCanBeSkipped(t *testing.T) {
	// The pipeline has read A1 and A2. restore takes the stream back to A1.
	for _, c := range []struct {
		name          string
		lose          func(p *pipeline, restore func())
		before, cause string // what is read before the loss, and its error
		rest          string // what is read from A2 on after SkipLost
	}{
		{"created again", func(p *pipeline, _ func()) {
			p.Delete("A")
			p.Create(streamConfig("A"))
			p.publish("A.x", "A.x", "A.x")
		}, "", "deleted and created again", "A1 A2 A3"},
		{"newest lost", func(_ *pipeline, restore func()) { restore() }, "", "ends at sequence 1", ""},
		{"newest lost and their sequences reused", func(p *pipeline, restore func()) {
			restore()
			p.publish("A.x", "A.x")
		}, "", "has given that sequence to a later message", "A2 A3"},
		{"oldest removed", func(p *pipeline, _ func()) {
			p.publish("A.x", "A.x", "A.x")
			p.removeFromA(1, 2, 3, 4)
		}, "", "no longer holds sequences 3 to 4", "A5"},
		{"one in the middle removed", func(p *pipeline, _ func()) {
			p.publish("A.x", "A.x", "A.x")
			p.removeFromA(4)
		}, "A3", "no longer holds sequence 4", "A3 A5"},
		{"the last removed", func(p *pipeline, _ func()) {
			p.publish("A.x", "A.x")
			p.removeFromA(4)
		}, "A3", "no longer holds sequence 4", "A3"},
	} {
		t.Run(c.name, func(t *testing.T) {
			withPipeline(t, func(p *pipeline) {
				p.bind(sourceA)
				p.publish("A.x")
				restore := p.BackUp("A")
				p.publish("A.x")
				p.wantRead("A1 A2")
				checkpoint := p.position
				p.close()
				c.lose(p, restore)
				p.wantLoss(c.before, c.cause)

				p.close()
				cursor, missingBefore, err := p.sources[0].SkipLost(p.t.Context(), p.Client(nil), checkpoint.Cursors[0], checkpoint.Clock)
				if err != nil || missingBefore <= checkpoint.Clock {
					p.t.Fatalf("SkipLost says that records are missing before %d, at clock %d: %v", missingBefore, checkpoint.Clock, err)
				}
				checkpoint.Cursors[0] = cursor
				p.open(checkpoint)
				p.wantRead(c.rest)
			})
		})
	}
}

func TestARunningReaderNoticesThatItsStreamWentBack(t *testing.T) {
	withPipeline(t, func(p *pipeline) {
		p.bind(sourceA)
		restore := p.BackUp("A")
		p.publish("A.x")
		p.wantRead("A1")
		restore()
		p.publish("A.x", "A.x")
		p.wantLoss("", "has given that sequence to a later message")
	})
}

func TestARecoveryFailsIfAMessageOnItsPathIsGone(t *testing.T) {
	withPipeline(t, func(p *pipeline) {
		// With a filter, gaps are normal, and only the count shows the loss.
		p.bind(sourcereader.Source{Stream: "A", Filters: []string{"A.x"}})
		p.publish("A.x", "A.x", "A.x", "A.y")
		p.wantRead("A1 A2 A3")
		p.publish("A.x")
		p.removeFromA(2)
		p.open(p.start, p.position)
		p.wantLoss("A1 A3", "1 messages up to sequence 4 have been deleted")
	})
}

func TestRetentionThatRemovesOnlyOtherSubjectsIsNoLoss(t *testing.T) {
	withPipeline(t, func(p *pipeline) {
		p.bind(sourcereader.Source{Stream: "A", Filters: []string{"A.x"}})
		p.publish("A.x", "A.y", "A.y")
		p.wantRead("A1")
		p.removeFromA(1, 2, 3)
		p.publish("A.x")
		checkpoint := p.position
		p.wantRead("A4")
		p.open(checkpoint)
		p.wantRead("A4")
	})
}

func TestRetentionThatOvertakesAStartingPipelineMakesWindowsPartial(t *testing.T) {
	withPipeline(t, func(p *pipeline) {
		p.publish("A.x", "A.x", "A.x")
		p.bind(sourceA)
		p.removeFromA(1, 2)
		_, err := p.read()
		removed, ok := errors.AsType[*sourcereader.RemovedError](err)
		if !ok || removed.Before != p.Messages("A")[0].Time {
			p.t.Fatalf("reading gives %#v", err)
		}
		p.close()
		removed.Skip(&p.position)
		p.wantRead("A3")
	})
}
