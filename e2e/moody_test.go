package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// moodyJob is a pipeline on testdata/moody that reads in.NAME. Its results say, as their total, which base made them.
func moodyJob(t *testing.T, name string, base int) string {
	t.Helper()
	return harness.File(t, name+".yaml", fmt.Sprintf(`name: %s
sources: [{stream: IN, subjects: [in.%[1]s]}]
plugin: {ref: %q, config: {base: %d}}
window: {type: tumbling, size: 10s}
rejected: {subject: out.rejected.%[1]s}
limits: {memory: 16MiB}
sink: {stream: OUT, subject: out.%[1]s}
`, name, harness.GoPlugin(t, "./e2e/testdata/moody"), base))
}

func TestBadPluginsHurtOnlyThemselves(t *testing.T) {
	t.Parallel()
	cases := map[string]struct {
		records []string
		counted int    // in the first window; 0 if that is rejected
		reason  string // of the one rejection
	}{
		"panic":   {[]string{"1", "2 panic", "3"}, 2, "not in the mood"},
		"exit":    {[]string{"1", "2 exit", "3"}, 2, "exit"},
		"recurse": {[]string{"1", "2 recurse", "3"}, 2, "the plugin"},
		"hog":     {[]string{"1", "2 hog", "3"}, 2, "out of memory"},
		"flood":   {[]string{"1", "2 flood", "3"}, 3, ""},
		"leak":    {slices.Repeat([]string{"1 leak"}, 12_000), 12_000, ""}, // three times its memory
		"sulk":    {[]string{"1", "2 sulk", "3"}, 0, "will not add"},
		"babble":  {[]string{"1", "2 babble", "3"}, 0, "JSON"},
	}
	files := []string{variant(t, countJob(t), "{stream: IN}", "{stream: IN, subjects: [in.a]}"), moodyJob(t, "hopeless", 10)}
	for name := range cases {
		files = append(files, moodyJob(t, name, 10))
	}
	host := harness.Serve(t, files...)
	client := inputClient(t, host.NATS)
	client.Publish("in.hopeless", slices.Repeat([]string{"1 panic"}, 500)...)
	var healthy []string
	for name, c := range cases {
		client.Publish("in."+name, append(c.records, "11", "21")...)
		start := 10 * len(healthy)
		client.Publish("in.a", eventsAt(start, start+1)...)
		healthy = append(healthy, fmt.Sprintf("[%d,%d)=2", start, start+10))
	}
	client.Publish("in.a", eventsAt(1000)...)
	wantWindows(t, client, healthy...)

	for name, c := range cases {
		want := slices.DeleteFunc([]int{c.counted, 1}, func(n int) bool { return n == 0 })
		var got []int
		for _, m := range client.Await("OUT", "out."+name, len(want)) {
			got = append(got, resultOf(t, m.Data).Value.N)
		}
		var reasons []string
		for _, m := range client.Read("OUT", "out.rejected."+name) {
			reasons = append(reasons, m.Header.Get("Wasmark-Reason"))
		}
		if !slices.Equal(got, want) || len(reasons) != min(len(c.reason), 1) || !strings.Contains(strings.Join(reasons, ""), c.reason) {
			t.Errorf("%s: the counts are %v, and the rejections %q", name, got, reasons)
		}
	}
	wantText(t, host.Await("pipeline stopped", "pipeline", "hopeless"), "cause", "nearly every item", "not in the mood")
	if n := len(client.Read("OUT", "out.rejected.hopeless")); n >= 100 {
		t.Errorf("%d records were rejected before the pipeline stopped", n)
	}
	if n := strings.Count(strings.Join(host.Lines(), "\n"), "so much to say"); n == 0 || n > 1000 {
		t.Errorf("%d of the guest's 10,000 lines are in the log", n)
	}
}

func TestSwapsUnderLoadLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client := inputClient(t, server.URL())
	host := harness.Serve(t, "--nats", server.URL(), "--lease", "3s", moodyJob(t, "swap", 10))

	// 1,000 events a window, in bursts that leave a window half full.
	const perSecond, burst = 100, 25
	seconds := 0
	publish := func() {
		var records []string
		for range burst {
			records = append(records, slices.Repeat([]string{fmt.Sprint(seconds)}, perSecond)...)
			seconds++
		}
		client.Publish("in.swap", records...)
	}
	bases := []int{16, 2, 7, 13, 3, 36}
	for i, base := range bases {
		publish()
		var applying harness.Output
		done, file := make(chan struct{}), moodyJob(t, "swap", base)
		go func() {
			defer close(done)
			applying = newOperator(t, host, "swap").run("apply -f", file)
		}()
		publish()
		<-done
		if applying.Code != 0 {
			t.Fatalf("%+v", applying)
		}
		if i%2 == 1 {
			host.Restart("--nats", server.URL(), "--lease", "3s") // which kills it, with the swap just begun
		}
		publish()
	}
	o := newOperator(t, host, "swap")
	o.does("apply --wait -f", moodyJob(t, "swap", 36))

	// No plugin can take over from this one, so it has to stay.
	o.exits(1, "apply --wait -f", moodyJob(t, "swap", 10)).has("base 36 is beyond me")
	publish()
	client.Publish("in.swap", fmt.Sprint(seconds+10))

	results, used := client.Await("OUT", "out.swap", seconds/10+1), map[float64]bool{}
	for i, m := range results {
		r := resultOf(t, m.Data)
		used[r.Value.Total] = true
		if r.Start.Unix() != int64(10*i) || r.Value.N != perSecond*min(10, seconds-10*i) {
			t.Fatalf("result %d is %s", i, m.Data)
		}
	}
	if last := resultOf(t, results[len(results)-1].Data); len(results) != seconds/10+1 || len(used) < 3 || last.Value.Total != 36 {
		t.Errorf("%d results, made in the bases %v, the last in %v", len(results), used, last.Value.Total)
	}
}

func TestAFixGoesOnWithTheWindowsOfAPluginThatCrashedInFinish(t *testing.T) {
	const good, bad = 15_000, 200 // enough for a part of the results to be sent before the crashes
	r := newRig(t, jetstream.StreamConfig{})
	r.serve(moodyJob(t, "shy", 10))
	var records []string
	for i := range good + bad {
		records = append(records, fmt.Sprintf("1 key%c%06d", "az"[i/good], i))
	}
	r.Publish("in.shy", append(records, "11")...)
	wantText(t, r.host.Await("pipeline stopped"), "cause", "no results for z")
	if sent := len(r.Read("OUT", "out.shy")); sent == 0 || sent > good {
		t.Fatalf("%d results were sent before the stop", sent)
	}

	// The recovery first repeats the crashes, each on a new instance, which is slow on a busy machine.
	fixed := variant(t, moodyJob(t, "shy", 10), "base: 10", "base: 10, fixed: true")
	r.command("apply", "--wait", "--timeout", harness.Timeout.String(), "-f", fixed)
	r.Publish("in.shy", "21")
	keys := map[string]bool{}
	harness.Eventually(t, func() error {
		results := r.Read("OUT", "out.shy")
		for _, m := range results {
			keys[resultOf(t, m.Data).Key] = true
		}
		// The keys that were rejected before the stop stay so.
		if rejected := len(r.Read("OUT", "out.rejected.shy")); !keys[""] || len(results) != len(keys) || len(keys)+rejected != good+bad+1 {
			return fmt.Errorf("there are %d results of %d keys, and %d rejections", len(results), len(keys), rejected)
		}
		return nil
	})
}

func TestStatusShowsAFailedWindowBeforeItEnds(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	r.serve("--checkpoint-interval", "200ms", moodyJob(t, "sulk", 10)) // add is put off until a checkpoint
	r.Publish("in.sulk", "1", "2 sulk")
	newOperator(t, r.host, "sulk").sees("status ¤", "failed, and will be rejected", "will not add")
}
