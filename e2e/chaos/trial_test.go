package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

var (
	long = flag.Bool("long", false, "cause many faults of each kind")
	seed = flag.Uint64("seed", 1, "seeds the input, the victims and the moments")
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m.Run)) }

// duplicateWindow is so short that message ids could hide no repeat.
const duplicateWindow = 200 * time.Millisecond

// A trial is one run of the pipelines under faults, up to their `until`.
type trial struct {
	*testing.T
	random  *rand.Rand
	traffic traffic
	span    time.Duration
	hits    hits // shared with the test's other trials

	until    time.Time
	file     string
	stopFlow func()

	url    string
	client *harness.Client
	sink   jetstream.Stream
	hosts  map[string]*harness.Host // by name
	runs   []harness.Host           // every run of every host
	seen   []harness.Message        // what the sink has held
}

// hits counts faults, and the signs that they struck work in progress.
type hits map[string]int

// A plan says how long a trial's input flows, and what the trials must add up to.
type plan struct {
	span time.Duration
	want hits
}

// mostTrials ends a test whose faults keep coming at harmless moments, as it proves nothing.
const mostTrials = 15

// trials repeats run until the plan is met. A busy machine fits fewer faults into a trial.
func trials(t *testing.T, p, longPlan plan, run func(*trial)) {
	t.Parallel()
	if *long {
		p = longPlan
	}
	got := hits{}
	for s := *seed; s < *seed+mostTrials && !t.Failed(); s++ {
		t.Run(fmt.Sprint("seed", s), func(t *testing.T) { run(newTrial(t, s, p.span, got)) })
		if !*long {
			p.span = min(p.span+p.span/2, longPlan.span)
		}
		met := true
		for what, least := range p.want {
			met = met && got[what] >= least
		}
		t.Log(got)
		if met {
			return
		}
	}
	t.Errorf("the trials came to %v, want at least %v", got, p.want)
}

// skipUnlessLong leaves a test to `make chaos`.
func skipUnlessLong(t *testing.T) {
	t.Helper()
	if !*long {
		t.Skip("this test runs only with -long")
	}
}

func newTrial(t *testing.T, seed uint64, span time.Duration, got hits) *trial {
	return &trial{
		T: t, span: span, hits: got,
		random:   rand.New(rand.NewPCG(seed, 0)),
		traffic:  traffic{random: rand.New(rand.NewPCG(seed, 1))},
		stopFlow: func() {},
		hosts:    map[string]*harness.Host{},
	}
}

// going is true while the pipelines take input.
func (tr *trial) going() bool { return time.Now().Before(tr.until) }

// hit counts a fault, unless the input has ended.
func (tr *trial) hit(what string) {
	if tr.going() {
		tr.hits[what]++
	}
}

// newHost prepares a host, whose lease and checkpoint interval are short unless args say otherwise.
func (tr *trial) newHost(name string, args ...string) *harness.Host {
	h := harness.NewHost(tr, []string{"WASMARK_NAME=" + name, "WASMARK_LEASE=1s", "WASMARK_CHECKPOINT_INTERVAL=700ms"}, args...)
	tr.hosts[name] = h
	return h
}

// addHost is newHost, and starts the host.
func (tr *trial) addHost(name string, args ...string) *harness.Host {
	h := tr.newHost(name, args...)
	tr.restart(h)
	return h
}

// restart kills the host's run, if it has one, and begins another.
func (tr *trial) restart(h *harness.Host) {
	h.Restart()
	tr.runs = append(tr.runs, *h)
}

// begin creates the streams and applies the pipelines.
func (tr *trial) begin(url string, replicas int) {
	tr.url = url
	tr.client = harness.Connect(tr, url)
	tr.client.CreateStream(jetstream.StreamConfig{Name: "IN", Subjects: []string{"in"}, Replicas: replicas})
	tr.client.CreateStream(jetstream.StreamConfig{
		Name: "OUT", Subjects: []string{"out.>", "_wasmark.OUT.>"}, Replicas: replicas,
		AllowAtomicPublish: true, AllowRollup: true, Duplicates: duplicateWindow,
	})
	tr.findSink()
	tr.until = time.Now().Add(tr.span)
	tr.file = harness.File(tr, "pipelines.yaml", pipelinesYAML(tr.until))
	// This host only stores the pipelines, and leaves again.
	h := harness.Serve(tr, "--nats", url, "--lease", "1s", tr.file)
	tr.runs = append(tr.runs, *h)
	h.Stop()
}

func (tr *trial) findSink() {
	harness.Eventually(tr, func() (err error) {
		tr.sink, err = tr.client.JS.Stream(tr.Context(), "OUT")
		return err
	})
}

func (tr *trial) flow() {
	tr.stopFlow = tr.traffic.flow(tr.client.NC)
	tr.Cleanup(tr.stopFlow)
}

// loiter picks the moment of the next fault.
func (tr *trial) loiter(most time.Duration) {
	time.Sleep(time.Duration(tr.random.Int64N(int64(most))))
}

type marker struct {
	Host     string
	Progress struct{ Outputs uint64 }
}

// hostName is the name in an id such as a-x7k2mq.
func (m marker) hostName() string {
	name, _, _ := strings.Cut(m.Host, "-")
	return name
}

func (tr *trial) readMarker(p pipeline) (m marker, err error) {
	ctx, cancel := context.WithTimeout(tr.Context(), time.Second)
	defer cancel()
	msg, err := tr.sink.GetLastMsgForSubject(ctx, "_wasmark.OUT.marker."+p.name)
	if err != nil {
		return m, fmt.Errorf("read the marker of %s: %w", p.name, err)
	}
	return m, json.Unmarshal(msg.Data, &m)
}

// awaitMarker waits until the marker of p is as wanted, or the input ends.
func (tr *trial) awaitMarker(p pipeline, what string, wanted func(marker) bool) (m marker) {
	tr.Helper()
	tr.during(func() (err error) {
		m, err = tr.readMarker(p)
		if err == nil && !wanted(m) {
			err = fmt.Errorf("pipeline %s is not %s: its marker is %+v", p.name, what, m)
		}
		return err
	})
	return m
}

// commitOf waits until a live host commits for p, and returns that host. Once the input has ended, any will do.
func (tr *trial) commitOf(p pipeline) *harness.Host {
	tr.Helper()
	var before marker
	m := tr.awaitMarker(p, "committing", func(m marker) bool {
		if h := tr.hosts[m.hostName()]; h == nil || len(h.Logged("host ready", "host", m.Host)) == 0 {
			return false
		}
		if m.Host != before.Host {
			before = m
		}
		return m.Progress.Outputs > before.Progress.Outputs
	})
	return cmp.Or(tr.hosts[m.hostName()], tr.hosts["a"])
}

// awaitInput waits until the source has stored so many more records.
func (tr *trial) awaitInput(records uint64) {
	tr.Helper()
	want := tr.client.Info("IN").State.LastSeq + records
	tr.during(func() error {
		if stored := tr.client.Info("IN").State.LastSeq; stored < want {
			return fmt.Errorf("the source has %d records, want %d", stored, want)
		}
		return nil
	})
}

// busyHost returns a host that is committing now.
func (tr *trial) busyHost() *harness.Host {
	tr.Helper()
	return tr.commitOf(pipelines[tr.random.IntN(len(pipelines))])
}

// awaitCommits waits until every pipeline has committed again.
func (tr *trial) awaitCommits() {
	tr.Helper()
	for _, p := range pipelines {
		tr.commitOf(p)
	}
}

// awaitTakeover waits until other hosts than h commit for every pipeline.
func (tr *trial) awaitTakeover(h *harness.Host) {
	tr.Helper()
	for _, p := range pipelines {
		tr.awaitMarker(p, "taken over", func(m marker) bool { return tr.hosts[m.hostName()] != h })
	}
	tr.awaitCommits()
}

// during is eventually, but gives up without a word when the input ends.
func (tr *trial) during(check func() error) {
	tr.Helper()
	tr.eventually(func() error {
		if !tr.going() {
			return nil
		}
		return check()
	})
}

// eventually fails at once if a pipeline has stopped, since nothing would then come of waiting.
func (tr *trial) eventually(check func() error) {
	tr.Helper()
	harness.Eventually(tr, func() error {
		err := check()
		for _, h := range tr.hosts {
			if stops := h.Logged("pipeline stopped"); len(stops) > 0 {
				tr.Fatalf("a pipeline stopped: %v", stops[0])
			}
		}
		return err
	})
}

// logged returns what all runs so far have logged.
func (tr *trial) logged(msg string, attrs ...string) (entries []harness.Entry) {
	for _, run := range tr.runs {
		entries = append(entries, run.Logged(msg, attrs...)...)
	}
	return entries
}
