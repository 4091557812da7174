package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// lacking says what a command's output lacks, or that its exit status is another.
func lacking(t *testing.T, host *harness.Host, code int, args []string, texts ...string) error {
	t.Helper()
	out := harness.Run(t, append(args, "--host", host.Listen)...)
	all := out.Stdout + out.Stderr
	if missing := slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return strings.Contains(all, text) }); len(missing) > 0 || out.Code != code {
		return fmt.Errorf("%v ended with %d and without %q:\n%s", args, out.Code, missing, all)
	}
	return nil
}

func TestLineageLeadsFromAServiceToTheWarehouse(t *testing.T) {
	t.Parallel()
	host := harness.Serve(t, countJob(t, "---", "{system: app, type: service, writes: {stream: IN}}"))
	client := inputClient(t, host.NATS)
	client.Publish("in.a", eventsAt(1, 11)...)
	wantWindows(t, client, "[0,10)=1")
	client.CreateStream(jetstream.StreamConfig{Name: "COPY", Mirror: &jetstream.StreamSource{Name: "OUT"}})
	for name, filter := range map[string]string{"loader": "out.count.>", "stranger": "other"} {
		_, err := client.JS.CreateConsumer(t.Context(), "COPY", jetstream.ConsumerConfig{Durable: name, FilterSubject: filter})
		harness.Must(t, "create a consumer", err)
	}
	says := func(code int, args []string, texts ...string) {
		t.Helper()
		harness.Must(t, "run", lacking(t, host, code, args, texts...))
	}
	table := harness.File(t, "table.yaml", "system: counts\ntype: table\nowner: bi\ncontact: '#bi'\ndbt: source.shop.raw.orders\nreads: [{stream: COPY, consumer: loader}]\n")
	says(1, []string{"diff", "-f", table}, "+owner: bi", "System counts would be created.")
	says(0, []string{"apply", "-f", table}, "system counts created")
	says(0, []string{"diff", "-f", table})
	says(0, []string{"lineage", "import", filepath.Join(harness.Root(t), "configs", "lineage", "manifest.json")}, "3 nodes and 2 edges")

	const tree = `count (pipeline)
├─← builtin:stats (plugin)
├─← IN (stream)
│   └─← app (service)
└─→ OUT (stream) [writes out.count.*]
    └─→ COPY (stream) [mirrors]
        └─→ COPY/loader (consumer, owner bi, warning, backlog 1) [reads out.count.>]
            └─→ counts (table, owner bi)
                └─→ daily_revenue@shop (table, owner finance)
                    └─→ board_report@shop (dashboard, owner reporting)
`
	harness.Eventually(t, func() error { return lacking(t, host, 0, []string{"lineage", "+count+"}, tree) })
	harness.Eventually(t, func() error {
		client.Publish("in.a", eventsAt(12)...)
		var view struct {
			Edges []struct{ Throughput float64 }
		}
		out := harness.Run(t, "lineage", "IN+1", "--json", "--host", host.Listen)
		if json.Unmarshal([]byte(out.Stdout), &view) != nil || len(view.Edges) != 1 || view.Edges[0].Throughput == 0 {
			return fmt.Errorf("want one edge, with a throughput: %+v", out)
		}
		return nil
	})
	says(1, []string{"lineage", "cuont+"}, `did you mean "count"?`)
	says(1, []string{"apply", "-f", harness.File(t, "back.yaml", `name: back
sources: [{stream: COPY}]
plugin: {ref: "builtin:stats", config: {time: end, aggregates: {n: count}}}
window: {type: tumbling, size: 10s}
sink: {stream: IN, subject: in.back}`)}, "back.yaml:2:", "would feed itself: back → stream IN → count → stream OUT → stream COPY → back")

	host.Restart()
	affected := []string{"Affected downstream (4):", "table:counts", "Tell: bi (#bi), finance (finance@example.com), reporting"}
	says(1, []string{"diff", "-f", countJob(t, "owner: me")}, affected...)
	says(0, []string{"pause", "count"}, affected...)
	says(0, []string{"delete", "count"}, affected...)
	says(0, []string{"lineage", "forget", "app", "dbt:shop"}, "app forgotten")
	says(0, []string{"lineage"}, "which no imported manifest has")
}

func TestLineageWithoutLeaveToListStreams(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t, `authorization {users: [{user: u, password: p, permissions: {publish: {deny: ["$JS.API.STREAM.LIST"]}}}]}`)
	host := harness.Serve(t, "--nats", server.URL(), "--user", "u", "--password", "p", countJob(t))
	harness.Must(t, "run", lacking(t, host, 0, []string{"lineage", "+count+"}, "← IN (stream)", "→ OUT (stream)", "streams cannot be listed", "$JS.API.STREAM.LIST"))
}

func TestAStreamOnADeadServerLeavesTheRestOfTheGraph(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t)
	client := harness.Connect(t, cluster.URL())
	client.CreateStream(jetstream.StreamConfig{Name: "IN", Replicas: 3})
	client.CreateStream(jetstream.StreamConfig{Name: "COPY", Replicas: 3, Mirror: &jetstream.StreamSource{Name: "IN"}})
	client.CreateStream(jetstream.StreamConfig{Name: "ALONE", Replicas: 1, Sources: []*jetstream.StreamSource{{Name: "IN"}}})
	before, after := harness.Serve(t, "--nats", cluster.URL()), harness.Serve(t, "--nats", cluster.URL())
	harness.Eventually(t, func() error { return lacking(t, before, 0, []string{"lineage", "IN+"}, "→ ALONE (stream") })
	cluster.Leader("ALONE").Kill()

	harness.Eventually(t, func() error {
		return lacking(t, after, 0, []string{"lineage", "IN+", "ALONE"}, "→ COPY (stream", "ALONE (stream, failing", "the stream ALONE does not answer")
	})
	harness.Eventually(t, func() error {
		return lacking(t, before, 0, []string{"lineage", "IN+"}, "→ ALONE (stream, failing", "the stream ALONE does not answer")
	})
}

func TestLineageFollowsARestoreOfTheControlStream(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	host, client := harness.Serve(t, "--nats", server.URL()), harness.Connect(t, server.URL())
	declare := func(names ...string) {
		t.Helper()
		for _, name := range names {
			file := harness.File(t, "system.yaml", "{system: "+name+", type: job}")
			harness.Eventually(t, func() error { return lacking(t, host, 0, []string{"apply", "-f", file}) })
		}
	}
	declare("kept", "forgotten")
	backup := client.Backup("WASMARK_CONTROL")
	declare("lost1", "lost2", "lost3")
	harness.Must(t, "forget", lacking(t, host, 0, []string{"lineage", "forget", "forgotten"}))
	harness.Must(t, "look", lacking(t, host, 0, []string{"lineage"}, "lost3"))

	client.Restore(backup)
	declare("new")
	harness.Eventually(t, func() error {
		out := harness.Run(t, "lineage", "--host", host.Listen)
		if got := strings.Fields(strings.ReplaceAll(out.Stdout, "(job)", "")); !slices.Equal(got, []string{"forgotten", "kept", "new"}) {
			return fmt.Errorf("the graph is %+v", out)
		}
		return nil
	})
}

func TestRunsReachAnOpenLineageEndpointThatWasStuck(t *testing.T) {
	t.Parallel()
	var (
		mu     sync.Mutex
		events []string
		first  sync.Once
	)
	reached, release := make(chan struct{}), make(chan struct{})
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		stuck := false
		first.Do(func() { stuck = true })
		if stuck {
			close(reached)
			select {
			case <-release:
			case <-r.Context().Done():
			}
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		var e struct {
			EventType string
			Job       struct{ Namespace, Name string }
		}
		err := json.Unmarshal(body, &e)
		mu.Lock()
		defer mu.Unlock()
		events = append(events, fmt.Sprintln(r.URL.Path, r.Header.Get("Authorization"), e.EventType, e.Job, err))
	}))
	t.Cleanup(endpoint.Close)
	host := harness.NewHost(t, []string{"OPENLINEAGE_URL=" + endpoint.URL, "OPENLINEAGE_API_KEY=key", "OPENLINEAGE_NAMESPACE=prod"}, countJob(t))
	host.Restart()
	client := inputClient(t, host.NATS)
	harness.Eventually(t, func() error {
		select {
		case <-reached:
			return nil
		default:
			return io.ErrNoProgress
		}
	})
	client.Publish("in.a", eventsAt(1, 11)...)
	wantWindows(t, client, "[0,10)=1")
	close(release)

	var want []string
	hears := func(kind string) {
		t.Helper()
		want = append(want, "/api/v1/lineage Bearer key "+kind+" {prod count} <nil>\n")
		harness.Eventually(t, func() error {
			mu.Lock()
			defer mu.Unlock()
			if !slices.Equal(events, want) {
				return fmt.Errorf("got %q, want %q", events, want)
			}
			return nil
		})
	}
	hears("START")
	harness.Must(t, "pause", lacking(t, host, 0, []string{"pause", "count"}))
	hears("COMPLETE")
	harness.Must(t, "resume", lacking(t, host, 0, []string{"resume", "count"}))
	hears("START")
	host.Stop()
	hears("COMPLETE")
}
