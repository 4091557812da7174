package chaos

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// burst sends records and waits until every pipeline has committed all that they give.
func (tr *trial) burst() {
	var records []string
	for range 200 + tr.random.IntN(1500) {
		records = append(records, tr.traffic.record())
	}
	last := fmt.Sprint("not JSON, after ", tr.traffic.made)
	tr.client.Publish("in", append(records, last)...)
	for _, p := range pipelines {
		tr.during(func() error {
			m, err := tr.sink.GetLastMsgForSubject(tr.Context(), "out."+p.name+".rejected")
			if err == nil && string(m.Data) != last {
				err = fmt.Errorf("%s has not rejected %q", p.name, last)
			}
			return err
		})
	}
}

// evict has the sink's own limit push every marker out, unless the pipelines are about to fire their last windows.
func (tr *trial) evict(when string) {
	if time.Until(tr.until) < time.Second {
		return
	}
	tr.collect()
	tr.client.Publish("out.other", "someone else's")
	config := tr.client.Info("OUT").Config
	for _, config.MaxMsgs = range []int64{1, -1} {
		_, err := tr.client.JS.UpdateStream(tr.Context(), config)
		harness.Must(tr, "change the sink's limit", err)
	}
	for _, p := range pipelines {
		if m, err := tr.readMarker(p); !errors.Is(err, jetstream.ErrMsgNotFound) && tr.going() {
			tr.Fatalf("the marker %+v is still there (%v)", m, err)
		}
	}
	if !tr.going() {
		tr.Skip("the eviction was slow, and may have taken the last results with it")
	}
	tr.hit(when)
}

func TestEvictedMarker(t *testing.T) {
	const live, clean = "evictions under a live owner", "evictions after a clean stop"
	trials(t, plan{4 * time.Second, hits{live: 1, clean: 1}}, plan{20 * time.Second, hits{live: 10, clean: 10}}, func(tr *trial) {
		server := harness.NATS(tr)
		host := tr.addHost("a", "--nats", server.URL())
		tr.begin(server.URL(), 1)
		for tr.burst(); time.Until(tr.until) > time.Second; tr.burst() {
			tr.evict(live)
			tr.burst()
			host.Stop()
			tr.evict(clean)
			tr.restart(host)
		}
		tr.judge()
	})
}

func TestEvictedMarkerAfterACrashStopsAndAsks(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, *seed, time.Hour, hits{})
	server := harness.NATS(t)
	host := tr.addHost("a", "--nats", server.URL(), "--checkpoint-interval", "1h")
	tr.begin(server.URL(), 1)
	tr.burst()
	host.Kill()
	tr.evict("after a crash")
	// The second start finds the first one's placeholder, and must not take it for a marker.
	for range 2 {
		host.Restart()
		for _, p := range pipelines {
			e := host.Await("pipeline stopped", "pipeline", p.name)
			if !strings.Contains(e.Text("cause"), "marker") || !strings.Contains(e.Text("way_on"), "wasmark resume "+p.name+" --force") {
				t.Errorf("it stops with %v", e)
			}
		}
	}
	if left := tr.client.Read("OUT", "out.>"); len(left) != 1 {
		t.Errorf("%d messages were sent again", len(left)-1)
	}

	// By force it goes on from the last checkpoint, which is the start, and so sends it all again.
	for _, p := range pipelines {
		if out := harness.Run(t, "resume", p.name, "--force", "--host", host.Listen); out.Code != 0 {
			t.Fatalf("resume %s: %+v", p.name, out)
		}
		want := byPipeline(tr.seen)[p.name]
		harness.Eventually(t, func() error {
			if got := byPipeline(tr.client.Read("OUT", ">"))[p.name]; len(got) < len(want) {
				return fmt.Errorf("%s has sent %d of %d messages again", p.name, len(got), len(want))
			}
			return nil
		})
		tr.compare(p, byPipeline(tr.client.Read("OUT", ">"))[p.name], want)
	}
}
