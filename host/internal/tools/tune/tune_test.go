package tune

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/tools/records"
	"github.com/wasmark/wasmark/host/internal/tools/replay"
	"github.com/wasmark/wasmark/host/internal/wasm/rewrite/wasmtest"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

var shared *sandbox.Runtime

func TestMain(m *testing.M) {
	var err error
	shared, err = sandbox.NewRuntime(sandbox.Options{CacheDir: wasmtest.CacheDir()})
	if err != nil {
		panic(err)
	}
	defer shared.Close()
	m.Run()
}

const tumbling = "window: {type: tumbling, size: 1s}\n"

func pipeline(t *testing.T, rest string) *spec.File {
	t.Helper()
	const counting = "name: p\nplugin: {ref: builtin:stats, config: {time: t, key: k, aggregates: {n: count}}}\n"
	files, err := spec.Parse("p.yaml", []byte(counting+rest))
	if err != nil {
		t.Fatal(err)
	}
	return files[0]
}

func opener(t *testing.T) func(*spec.File) (engine.Plugin, error) {
	return func(p *spec.File) (engine.Plugin, error) {
		return loader.Open(t.Context(), shared, p, loader.Options{Arrival: true})
	}
}

func studyOf(t *testing.T, p *spec.File, data, arrival string, o Options) *Report {
	t.Helper()
	in, err := FromFile(p, replay.File{Input: strings.NewReader(data), Name: "<b>data</b>", Arrival: arrival}, nil)
	if err != nil {
		t.Fatal(err)
	}
	plugin, err := loader.Open(t.Context(), shared, p, loader.Options{Arrival: true})
	if err != nil {
		t.Fatal(err)
	}
	o.Pipeline, o.Fields, o.Open = p, plugin.Fields(), opener(t)
	r, err := Study(t.Context(), in, o)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func replayed(t *testing.T, p spec.File, data, arrival string) engine.Counts {
	t.Helper()
	replay := replay.Replay{
		Pipeline: &p, Open: func(bool) (engine.Plugin, error) { return opener(t)(&p) },
		File:    replay.File{Input: strings.NewReader(data), Arrival: arrival},
		Results: replay.NewLines(io.Discard), Warn: func(string) {},
	}
	summary, err := replay.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return summary.Counts
}

// devices makes up events of four senders that each keep their order, and reach us with delays that wander.
func devices(n int) string {
	random := rand.New(rand.NewPCG(1, 2))
	type event struct{ at, arrival, device int }
	var events []event
	var arrived [4]int
	for i := range n {
		e := event{at: 1_700_000_000_000 + 25*i, device: i % 4}
		arrived[e.device] = max(arrived[e.device], e.at+int(random.ExpFloat64()*float64(50+150*e.device)))
		e.arrival = arrived[e.device]
		events = append(events, e)
	}
	slices.SortStableFunc(events, func(a, b event) int { return a.arrival - b.arrival })
	var text strings.Builder
	for _, e := range events {
		fmt.Fprintf(&text, `{"t":%d,"a":%d,"k":"d%d"}`+"\n", e.at, e.arrival, e.device)
	}
	return text.String()
}

func TestPredictionsEqualReplay(t *testing.T) {
	data := devices(2000) + "broken\n"
	for _, c := range []struct{ yaml, arrival string }{
		{tumbling, ""},
		{tumbling + "late: {allowed: 200ms}\nwatermark: {interval: 300ms, max_wait: 2s}\nemit: {early: 100ms}", "a"},
		{"window: {type: sliding, size: 600ms, slide: 200ms}", "a"},
		{"window: {type: session, gap: 50ms}", ""},
	} {
		p := pipeline(t, c.yaml)
		r := studyOf(t, p, data, c.arrival, Options{Completeness: 0.99})
		if r.Lags[0].LateEvents == 0 || r.Rejected != 1 || r.Events != 2000 {
			t.Fatalf("%s: %d events, %d rejected, and %d late with no lag", c.yaml, r.Events, r.Rejected, r.Lags[0].LateEvents)
		}
		check := func(trial *Trial, variant spec.File) {
			t.Helper()
			variant.Watermark.Lag = trial.Lag
			got := replayed(t, variant, data, c.arrival)
			if got.Late != trial.LateRecords || got.LateEvents != trial.LateEvents || got.PartlyLateEvents != trial.PartlyLate {
				t.Errorf("%s: with %+v tune predicts %+v, and replay gives %+v", c.yaml, variant.Watermark, trial, got)
			}
		}
		for _, trial := range r.Lags {
			check(trial, *p)
		}
		adaptive := *p
		adaptive.Watermark.Strategy, adaptive.Watermark.Completeness, adaptive.Watermark.MaxLag = spec.Adaptive, 0.99, r.Adaptive.MaxLag
		check(r.Adaptive.Trial, adaptive)
		byDevice, err := r.Partitionings[0].partitioning.apply(*p)
		if err != nil {
			t.Fatal(err)
		}
		check(r.Partitionings[0].Recommended, byDevice)
	}
}

func TestTheRecommendedLagIsTheLeastThatIsEnough(t *testing.T) {
	const events = 12_000
	p, data := pipeline(t, tumbling), devices(events)
	for _, completeness := range []float64{0.9, 0.99, 1} {
		r := studyOf(t, p, data, "a", Options{Completeness: completeness})
		lags := candidateLags(r.LongestDelay)
		less := *p
		less.Watermark.Lag = lags[slices.Index(lags, r.Recommended.Lag)-1]
		allowed := uint64(events*(1-completeness) + 0.5)
		if late := replayed(t, less, data, "a").LateEvents; r.Recommended.LateEvents > allowed || late <= allowed {
			t.Errorf("for %v, %s loses %d and %s loses %d", completeness, r.Recommended.Lag, r.Recommended.LateEvents,
				less.Watermark.Lag, late)
		}
		a := r.Adaptive
		if completeness == 0.99 && (a.Behind > events*0.015 || a.Fixed.Behind > events*0.01 || a.Fixed.Behind < events*0.007) {
			t.Errorf("asked for 99%% of the events, adaptive lag leaves %d behind and the best fixed lag %d", a.Behind, a.Fixed.Behind)
		}
	}
}

func TestWaitsAndOpenWindows(t *testing.T) {
	const data = "t,a,k\n1,2,a\n2,3,b\n12,13,a\n16,17,a\n9,18,a\n27,29,a\n"
	const tens = "window: {type: tumbling, size: 10s}\n"
	lags := Options{Completeness: 1, Lags: []time.Duration{5 * sec}}
	for _, c := range []struct {
		yaml, arrival string
		mean, longest time.Duration
	}{
		{tens, "", 19 * sec / 3, 7 * sec},  // two windows end at 10 and fire at 16, one ends at 20 and fires at 27
		{tens, "a", 23 * sec / 3, 9 * sec}, // they arrive at 17 and 29
		{tens + "watermark: {max_wait: 4s}", "a", 4 * sec, 4 * sec},
	} {
		got := studyOf(t, pipeline(t, c.yaml), data, c.arrival, lags).Lags[0]
		if (got.MeanWait-c.mean).Abs() > 1 || got.LongestWait != c.longest || got.MostOpen != 3 || got.LateEvents != 1 || got.Behind != 1 {
			t.Errorf("%s with arrival %q: %+v", c.yaml, c.arrival, got)
		}
	}
}

func TestAReportSaysWhatWeakensIt(t *testing.T) {
	const live = "t,a,k\n1,1,a\n5,5,a\n2,6,a\n"
	for _, c := range []struct{ yaml, data, arrival, want string }{
		{tumbling, "t,a,k\n1,9000,a\n50,9000,a\n", "a", "waits are in event time"},
		{tumbling, live, "", "3 events are too few for a completeness of 99%; take 1000 or more"},
		{"window: {type: tumbling, size: 1h}", live, "", "no window fired"},
		{tumbling + "watermark: {partition_by: subject, partitions: [x]}", live, "", "it waits for x"},
		{tumbling + "watermark: {max_wait: 1s}", live, "", "--arrival"},
		{tumbling + "watermark: {max_wait: 1s}", live, "a", "no lag that covers their disorder is enough"},
		{tumbling + "sources: [{pipeline: up}, {stream: A}]", live, "", "1 of the pipeline's 2 sources"},
	} {
		r := studyOf(t, pipeline(t, c.yaml), c.data, c.arrival, Options{Completeness: 0.99})
		if text := strings.Join(r.Lines(), " "); !strings.Contains(text, c.want) {
			t.Errorf("%s: no %q in %s", c.yaml, c.want, text)
		}
	}
}

func TestThePageEscapesUsersText(t *testing.T) {
	var page strings.Builder
	r := studyOf(t, pipeline(t, tumbling), devices(100)+`{"t":"<script>","k":"a"}`, "", Options{Completeness: 0.99})
	if err := r.WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{"<script": false, "<b>": false, "ZgotmplZ": false, "NaN": false, "&lt;script": true,
		"&lt;b&gt;data": true, "<svg": true} {
		if strings.Contains(page.String(), text) != want {
			t.Errorf("the page holds %s: %v", text, !want)
		}
	}
}

func TestASampleStopsAtItsLimit(t *testing.T) {
	const each = 4 << 20
	var big records.Record
	big.Payload = make([]byte, each-recordOverhead)
	for _, n := range []int{limit.TuneBytes / each, limit.TuneBytes/each + 1} {
		left := n
		s := &study{report: &Report{}, in: &Input{Next: func() (*records.Record, error) {
			left--
			if left < 0 {
				return nil, io.EOF
			}
			return &big, nil
		}}}
		if _, err := s.fill(t.Context(), nil); err != nil || (len(s.report.Notes) > 0) != (n*each > limit.TuneBytes) {
			t.Errorf("%d records give %v and the notes %q", n, err, s.report.Notes)
		}
	}
}

func TestAnUnknownWaitHasNoBar(t *testing.T) {
	rows := []row{{Trial: &Trial{MeanWait: time.Second, fired: true}, Label: "1s"}, {Trial: &Trial{MeanWait: time.Hour}, Label: "1h"}}
	lines := new(Report).chart(rows, 3)
	if strings.Count(lines[1], "█") != barWidth || strings.Contains(lines[2], "█") || !strings.HasSuffix(lines[2], " -") {
		t.Errorf("got %q", lines)
	}
}

func TestPartitioningsFollowTheListedFields(t *testing.T) {
	key, other := abi.Field{Uses: abi.UseKey, Name: []byte("k")}, abi.Field{Uses: abi.UseKey, Name: []byte("l")}
	partition := abi.Field{Uses: abi.UsePartition, Name: []byte("p")}
	for _, c := range []struct {
		ref, config string
		fields      []abi.Field
		want        string
	}{
		{stats, `{}`, []abi.Field{key}, "[subject field:k]"},
		{stats, `{}`, []abi.Field{key, other}, "[subject]"},
		{stats, `{"partition":"region"}`, []abi.Field{key, partition}, "[subject field:region]"},
		{"own.wasm", `{}`, []abi.Field{key, partition}, "[subject plugin]"},
		{"own.wasm", `{"partition":"p"}`, []abi.Field{key}, "[subject]"},
	} {
		p := pipeline(t, "window: {type: tumbling, size: 1m}")
		p.Plugin = spec.Plugin{Ref: c.ref, Config: []byte(c.config)}
		if got := fmt.Sprint(likelyPartitionings(p, c.fields)); got != c.want {
			t.Errorf("%s %s: got %s, want %s", c.ref, c.config, got, c.want)
		}
	}
}
