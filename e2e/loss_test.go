package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// wantStop waits until pipeline count stops, and checks what it says.
func (r *rig) wantStop(cause string, waysOn ...string) {
	r.t.Helper()
	e := r.host.Await("pipeline stopped", "pipeline", "count")
	wantText(r.t, e, "cause", cause)
	wantText(r.t, e, "way_on", waysOn...)
}

// command runs wasmark against the host, and returns what it prints.
func (r *rig) command(args ...string) string {
	r.t.Helper()
	out := harness.Run(r.t, append(args, "--host", r.host.Listen)...)
	if out.Code != 0 {
		r.t.Fatalf("wasmark %v: %+v", args, out)
	}
	return out.Stdout
}

// erase deletes one message of the source.
func (r *rig) erase(seq uint64) {
	source, err := r.JS.Stream(r.t.Context(), "IN")
	harness.Must(r.t, "find the source", err)
	harness.Must(r.t, "delete a record", source.DeleteMsg(r.t.Context(), seq))
}

func (r *rig) recreateSource() {
	harness.Must(r.t, "delete the source", r.JS.DeleteStream(r.t.Context(), "IN"))
	r.CreateStream(jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.>"}})
}

const byForce = "`wasmark resume count --force`"

// Each fault leaves the events 14, 15 and 21, and takes 12 and 13 before they are read.
func TestLostInputStopsThePipeline(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, cause string
		fault       func(*rig)
	}{
		{"retention", "no longer holds sequences 3 to 4, which the pipeline still needs: its retention limits", func(r *rig) {
			r.edit("IN", func(c *jetstream.StreamConfig) { c.MaxMsgs = 3 })
		}},
		{"limit per subject", "no longer holds sequence", func(r *rig) {
			r.edit("IN", func(c *jetstream.StreamConfig) { c.MaxMsgsPerSubject = 3 })
		}},
		{"purge", "no longer holds sequences 3 to 4, which the pipeline still needs: it was purged", func(r *rig) { r.purge("IN") }},
		{"deletion", "no longer holds sequence 3, which the pipeline had not read", func(r *rig) {
			r.erase(3)
			r.erase(4)
		}},
		{"new stream", "was deleted and created again", (*rig).recreateSource},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, jetstream.StreamConfig{})
			r.serve(countJob(t))
			r.send(1, 11)
			r.want("[0,10)=1")
			r.host.Stop()
			r.send(12, 13)
			c.fault(r)
			r.send(14, 15, 21)

			// Neither a restart nor a plain resume gets past it.
			for range 2 {
				r.host.Restart()
				r.wantStop(c.cause, byForce, "wasmark apply --reset")
			}
			harness.Run(t, "resume", "count", "--host", r.host.Listen) // a gap in the middle is met again only by reading
			harness.Eventually(t, func() error {
				if stops := r.host.Logged("pipeline stopped"); len(stops) < 2 || !strings.Contains(stops[1].Text("cause"), c.cause) {
					return fmt.Errorf("after a plain resume, the stops are %v", stops)
				}
				return nil
			})
			if said := r.command("status", "count"); !strings.Contains(said, "--force") {
				t.Errorf("the status is %s", said)
			}
			r.want("[0,10)=1")

			r.command("resume", "count", "--force")
			r.want("[0,10)=1", "[10,20)=3")
		})
	}
}

func TestSourceRecreatedUnderARunningPipelineStopsOnlyThat(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	r.CreateStream(jetstream.StreamConfig{Name: "OTHER", Subjects: []string{"other"}})
	r.serve(countJob(t), variant(t, countJob(t), "name: count", "name: other", "stream: IN", "stream: OTHER", "out.count", "out.other"))
	r.send(1, 11)
	r.want("[0,10)=1")
	r.recreateSource()
	r.send(12, 13, 14, 21)
	r.wantStop("was deleted and created again", byForce)

	r.Publish("other", eventsAt(1, 11)...)
	r.Await("OUT", "out.other.a", 1)
	r.want("[0,10)=1")

	r.command("apply", "--reset", "-f", countJob(t))
	r.want("[0,10)=1", "[10,20)=3")
	if again := resultOf(t, r.Read("OUT", "out.count.a")[1].Data); again.Generation != 2 {
		t.Errorf("after the reset, the generation is %d", again.Generation)
	}
}

func TestInputDeletedBeforeARecoveryStopsThePipeline(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	r.send(1, 2, 11) // a gap among these could have been there from the start, so only the results show it
	r.serve(countJob(t))
	r.want("[0,10)=2")
	r.host.Kill()
	r.erase(2)
	r.send(21)
	r.host.Restart()
	r.wantStop("stored input was changed", byForce)
	r.want("[0,10)=2")
	r.command("resume", "count", "--force")
	r.want("[0,10)=2", "[0,10)=1", "[10,20)=1")
}

func TestSourceThatCannotBeReadTwiceIsRefused(t *testing.T) {
	t.Parallel()
	for name, retention := range map[string]jetstream.RetentionPolicy{"work-queue": jetstream.WorkQueuePolicy, "interest": jetstream.InterestPolicy} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, jetstream.StreamConfig{Retention: retention})
			r.serve(countJob(t))
			r.wantStop("has "+name+" retention", "nats stream add IN_LOG --source IN")
			if consumers := r.Info("IN").State.Consumers; consumers > 0 {
				t.Errorf("the source has %d consumers, which could take its messages", consumers)
			}

			r.CreateStream(jetstream.StreamConfig{Name: "IN_LOG", Sources: []*jetstream.StreamSource{{Name: "IN"}}})
			r.command("apply", "--reset", "-f", variant(t, countJob(t), "stream: IN", "stream: IN_LOG"))
			harness.Eventually(t, func() error {
				r.Publish("in.a", "a record to be rejected")
				if r.Info("IN_LOG").State.Msgs == 0 { // until the copy reads, interest retention keeps nothing
					return errors.New("the copy is not reading")
				}
				return nil
			})
			r.send(1, 11)
			r.want("[0,10)=1")
		})
	}
}

// poseAsOld passes JetStream's API on from another prefix, and has each stream
// say that its server has the API level of nats-server 2.11.
func (r *rig) poseAsOld() (prefix string) {
	prefix = "old.api"
	level := regexp.MustCompile(`"_nats\.level":"\d+"`)
	_, err := r.NC.Subscribe(prefix+".>", func(m *nats.Msg) {
		// The host asks again after whatever fails here.
		subject := "$JS.API" + strings.TrimPrefix(m.Subject, prefix)
		if !strings.HasPrefix(subject, "$JS.API.STREAM.INFO.") {
			_ = r.NC.PublishRequest(subject, m.Reply, m.Data)
		} else if info, err := r.NC.Request(subject, m.Data, harness.Timeout); err == nil {
			_ = m.Respond(level.ReplaceAll(info.Data, []byte(`"_nats.level":"1"`)))
		}
	})
	harness.Must(r.t, "subscribe", errors.Join(err, r.NC.Flush()))
	return prefix
}

func TestServerTooOldForAtomicBatchesStopsExactlyOnce(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	prefix := r.poseAsOld()
	r.send(1, 11)
	r.serve("--js-api-prefix", prefix, countJob(t))
	r.wantStop("too old for atomic batches", "2.12", "sink.guarantee: at_least_once")
	r.want()

	r.command("apply", "-f", sinkJob(t, "guarantee: at_least_once"))
	r.want("[0,10)=1")
}

func TestStatePastItsLimitStopsUntilTheLimitIsRaised(t *testing.T) {
	const keys = 20_000
	r := newRig(t, jetstream.StreamConfig{})
	r.serve(countJob(t, "limits: {state: 256KiB}"))
	events := make([]string, keys)
	for i := range events {
		events[i] = fmt.Sprintf(`{"t":1,"k":"%d"}`, i)
	}
	r.Publish("in.a", events...)
	r.wantStop("open windows take more than 256KiB", "raise `limits.state`")

	r.send(11)
	r.command("apply", "-f", countJob(t, "limits: {state: 64MiB}"))
	r.want(slices.Repeat(tens(1, 1), keys)...)
}

func TestPipelineWithNoReadableCheckpointStops(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	r.serve(countJob(t))
	r.send(1, 11)
	r.want("[0,10)=1")
	r.host.Stop()
	r.damage(0)
	r.damage(1)
	r.host.Restart()
	r.wantStop("no checkpoint can be read", "restore stream WASMARK_OBJECTS", "wasmark apply --reset")

	r.damage(0) // which flips the bit back
	r.command("resume", "count")
	r.send(21)
	r.want(tens(2, 1)...)
}

func TestNewestInputRemovedBeforeItIsReadStopsThePipeline(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	r.serve(countJob(t))
	r.send(1, 11)
	r.want("[0,10)=1")
	r.host.Stop()
	r.send(12, 13)
	r.erase(3)
	r.erase(4)
	r.host.Restart()
	r.wantStop("no longer holds sequence 3, which the pipeline had not read", byForce)

	r.command("resume", "count", "--force")
	r.send(21)
	r.want("[0,10)=1", "[10,20)=1")
	r.wantPartial(false, true)
}

func TestResetOntoAStreamThatHasShedAWindowsStartSaysPartial(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	r.serve(countJob(t))
	now := int(time.Now().Unix()) / 10 * 10
	window := fmt.Sprintf("[%d,%d)=", now, now+10)
	r.send(now, now+1, now+10)
	r.want(window + "2")
	r.edit("IN", func(c *jetstream.StreamConfig) { c.MaxMsgs = 2 })
	r.command("apply", "--reset", "-f", countJob(t))
	r.want(window+"2", window+"1")
	r.wantPartial(false, true)
}
