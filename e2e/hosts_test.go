package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// crowd is how many pipelines these tests share out.
const crowd = 6

// join starts a host, which applies the copies of countJob if it is the first.
func (r *rig) join(name, lease string) *harness.Host {
	r.t.Helper()
	args := []string{"--name", name, "--lease", lease}
	for i := 0; i < crowd && r.host == nil; i++ {
		args = append(args, variant(r.t, countJob(r.t), "name: count", fmt.Sprint("name: p", i), "out.count.", fmt.Sprintf("out.p%d.", i)))
	}
	r.serve(args...)
	return r.host
}

// awaitShares waits until the hosts of these names hold equal shares, and returns each pipeline's host.
func (r *rig) awaitShares(names ...string) (holders map[string]string) {
	r.t.Helper()
	want := map[string]int{}
	for _, name := range names {
		want[name] = crowd / len(names)
	}
	harness.Eventually(r.t, func() error {
		holders = map[string]string{}
		got := map[string]int{}
		for _, m := range r.Read("WASMARK_CONTROL", stateSubjects+"*") {
			var s storedState
			harness.Must(r.t, "read a state", json.Unmarshal([]byte(m.Data), &s))
			name, _, _ := strings.Cut(s.Host, "-")
			holders[m.Subject] = name
			got[name]++
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("the shares are %v, want %v", got, want)
		}
		return nil
	})
	return holders
}

// wantEverywhere waits for these results of each pipeline.
func (r *rig) wantEverywhere(want ...string) {
	r.t.Helper()
	for i := range crowd {
		if got := windowsOn(r.t, r.Client, "OUT", fmt.Sprintf("out.p%d.>", i), len(want)); !slices.Equal(got, want) {
			r.t.Errorf("pipeline p%d gave %v, want %v", i, got, want)
		}
	}
}

// windowsOn waits for n results, and returns all there are, each as "[start,end)=n".
func windowsOn(t *testing.T, client *harness.Client, stream, filter string, n int) (windows []string) {
	t.Helper()
	for _, m := range client.Await(stream, filter, n) {
		r := resultOf(t, m.Data)
		windows = append(windows, fmt.Sprintf("[%d,%d)=%d", r.Start.Unix(), r.End.Unix(), r.Value.N))
	}
	return windows
}

func TestDeadHostsPipelinesMove(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	a, b := r.join("a", "2s"), r.join("b", "2s")
	r.awaitShares("a", "b")
	r.send(1, 2, 11)
	r.wantEverywhere("[0,10)=2")
	a.Kill()
	r.send(12, 21)
	r.awaitShares("b")
	r.wantEverywhere(tens(2, 2)...)
	b.Await("host gone")
}

func TestStoppedHostHandsOverWithoutWaitingForItsLease(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	a, b := r.join("a", "1h"), r.join("b", "1h")
	r.awaitShares("a", "b")
	r.send(1, 2, 11)
	r.wantEverywhere("[0,10)=2")
	a.Stop()
	r.send(12, 21)
	r.wantEverywhere(tens(2, 2)...)
	if handed := b.Logged("pipeline started", "open_windows", "1", "to_recover", "0"); len(handed) != crowd/2 {
		t.Errorf("%d pipelines came with a fresh checkpoint, want %d", len(handed), crowd/2)
	}
}

func TestNewHostTakesItsShareAndNothingElseMoves(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	r.join("a", "1h")
	r.send(1, 2, 11)
	r.wantEverywhere("[0,10)=2")
	r.join("b", "1h")
	before := r.awaitShares("a", "b")
	r.join("c", "1h")
	for pipeline, host := range r.awaitShares("a", "b", "c") {
		if host != "c" && host != before[pipeline] {
			t.Errorf("%s moved from %s to %s", pipeline, before[pipeline], host)
		}
	}
	r.send(12, 21)
	r.wantEverywhere(tens(2, 2)...)
}

func TestRollingRestartChangesNoResult(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	hosts := []*harness.Host{r.join("a", "1h"), r.join("b", "1h"), r.join("c", "1h")}
	r.awaitShares("a", "b", "c")
	stop := r.trickle()
	for _, h := range hosts {
		h.Stop()
		h.Restart()
		r.awaitShares("a", "b", "c")
	}
	r.wantEverywhere(tens(stop(), 10)...)
}

// trickle sends an event for every second of event time until stop, which
// returns how many windows that has closed.
func (r *rig) trickle() (stop func() int) {
	ctx, cancel := context.WithCancel(r.t.Context())
	closed := make(chan int, 1)
	go func() {
		ticks := time.Tick(2 * time.Millisecond)
		for second := 0; ; second++ {
			_, err := r.JS.Publish(r.t.Context(), "in.a", []byte(eventsAt(second)[0]))
			<-ticks
			if err != nil || ctx.Err() != nil && second >= 10 {
				closed <- second / 10
				return
			}
		}
	}()
	return func() int {
		cancel()
		return <-closed
	}
}
