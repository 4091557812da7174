package e2e

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// A rewinder notes what a stream holds, and returns a function that takes it back to that.
type rewinder func(r *rig, stream string) (goBack func())

var rewinders = map[string]rewinder{
	"power cut": func(r *rig, stream string) func() {
		putBack := r.server.SaveStreams(stream)
		return func() {
			r.server.Kill()
			putBack()
			r.server.Restart()
			r.Info(stream)
		}
	},
	"restore": func(r *rig, stream string) func() {
		backup := r.Backup(stream)
		return func() { r.Restore(backup) }
	},
}

// wantPartial checks which of countJob's results say partial.
func (r *rig) wantPartial(want ...bool) {
	r.t.Helper()
	for i, m := range r.Await("OUT", "out.count.>", len(want)) {
		if resultOf(r.t, m.Data).Partial != want[i] {
			r.t.Errorf("result %d should have partial: %t, and is %s", i+1, want[i], m.Data)
		}
	}
}

func TestSourceThatGoesBackAndGrowsAgainStopsThePipeline(t *testing.T) {
	t.Parallel()
	for name, note := range rewinders {
		for hostWas, away := range map[string]func(*rig) (back func()){
			"stopped": func(r *rig) func() { r.host.Stop(); return func() { r.host.Restart() } },
			"frozen":  func(r *rig) func() { r.host.Pause(); return r.host.Resume },
		} {
			t.Run(name+" while the host was "+hostWas, func(t *testing.T) {
				r := newRig(t, jetstream.StreamConfig{})
				r.serve("--checkpoint-interval", "200ms", countJob(t))
				r.send(1, 11)
				goBack := note(r, "IN")
				r.send(12, 13)
				r.awaitCheckpoints(4)
				back := away(r)
				goBack()
				r.send(14, 15, 16, 21)
				back()
				r.wantStop("has given that sequence to a later message", byForce)
				r.want("[0,10)=1")

				r.command("resume", "count", "--force")
				r.want("[0,10)=1", "[10,20)=6")
				r.wantPartial(false, true)
			})
		}
	}
}

func TestSourceRestoredWithAllItsRecordsCountsEachOnce(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	r.serve(countJob(t))
	r.send(1, 11, 12)
	r.want("[0,10)=1")
	r.host.Stop()
	r.Restore(r.Backup("IN"))
	r.send(21)
	r.host.Restart()
	r.want("[0,10)=1", "[10,20)=2")
}

func TestSourceFilledAgainWarnsThatForceCanCountTwice(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	r.serve(countJob(t))
	r.send(1, 11)
	r.want("[0,10)=1")
	r.host.Stop()
	r.recreateSource()
	r.send(1, 11)
	r.host.Restart()
	r.wantStop("was deleted and created again", byForce, "values can be too high")
}

func TestSinkThatGoesBackGetsItsResultsAgain(t *testing.T) {
	t.Parallel()
	for name, note := range rewinders {
		for _, guarantee := range []string{"exactly_once", "at_least_once"} {
			t.Run(guarantee+"/"+name, func(t *testing.T) {
				if guarantee == "exactly_once" {
					harness.Require(t, harness.ExactlyOnce)
				}
				r := newRig(t, jetstream.StreamConfig{})
				r.serve(sinkJob(t, "guarantee: "+guarantee))
				r.send(1, 11)
				r.want(tens(1, 1)...)
				r.host.Stop()
				goBack := note(r, "OUT")
				r.host.Restart()
				r.send(21, 31)
				r.want(tens(3, 1)...)
				r.host.Stop() // so the newest checkpoint has results that the sink will lack
				goBack()
				r.host.Restart()
				r.send(41)
				r.want(tens(4, 1)...)
			})
		}
	}
}

func TestSinkThatGoesBackPastEveryCheckpointStopsThePipeline(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	r.serve("--checkpoint-interval", "200ms", countJob(t))
	r.send(1, 11)
	r.awaitCheckpoints(2)
	backup := r.Backup("OUT")
	r.send(21)
	r.awaitCheckpoints(3)
	r.host.Kill()
	r.Restore(backup)
	r.host.Restart()
	r.wantStop("no checkpoint is old enough to send them again", byForce)

	r.command("resume", "count", "--force")
	r.send(31)
	r.want("[0,10)=1", "[20,30)=1")
}
