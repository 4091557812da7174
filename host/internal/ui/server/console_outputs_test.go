package server

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/settings"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func TestOutputPagesAccountForEveryResult(t *testing.T) {
	conn := startBroker(t)
	host, client := startHost(t, conn)
	storePaused(t, host, client, 1)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// It is in memory, because a server that is still removing a deleted stream's files fails to remove those of the next.
	createSink := func() {
		must(conn.JS.CreateStream(t.Context(), natsjs.StreamConfig{Name: "OUT", Subjects: []string{"out.>"}, Storage: natsjs.MemoryStorage}))
	}
	numbered := 0
	// send stores n results. Those of p0's present generation are numbered from 1 on.
	send := func(n int, subject, pipeline, generation string) {
		messages := make([]jetstream.Message, n)
		for i := range messages {
			if pipeline == "p0" && generation == "1" {
				numbered++
			}
			header := jetstream.Header{{Name: output.Pipeline, Value: pipeline}, {Name: output.Generation, Value: generation}}
			messages[i] = jetstream.Message{Subject: subject, Header: header, Data: fmt.Appendf(nil, `{"timing":"late","value":%d}`, numbered)}
		}
		for batch := range slices.Chunk(messages, 500) {
			must(conn.Publish(t.Context(), "OUT", batch...))
		}
	}
	own := func(n int) { send(n, "out.p0", "p0", "1") }
	position := ""
	expect := func(step string, rows int, gap outputGap, restarted bool) {
		t.Helper()
		page := must(api.Call[outputPage](t.Context(), client, http.MethodGet,
			"/v1/console/pipelines/p0/results?after="+url.QueryEscape(position), nil))
		position = page.Position
		if len(page.Rows) != rows || page.Gap != gap || page.Restarted != restarted {
			t.Fatalf("%s: got %d rows, gap %+v and restarted %t", step, len(page.Rows), page.Gap, page.Restarted)
		}
		for i, row := range page.Rows {
			if row.Value != strconv.Itoa(numbered-i) {
				t.Fatalf("%s: row %d is result %s, and the newest is %d", step, i, row.Value, numbered)
			}
		}
	}

	expect("without a sink", 0, outputGap{}, true)
	createSink()
	own(3)
	expect("the first results", 3, outputGap{}, false)
	expect("nothing new", 0, outputGap{}, false)

	own(150)
	send(5, "out.p0", "another", "1")
	send(5, "out.p0", "p0", "7")
	own(150)
	expect("a burst on a shared subject", maxNewestMessages, outputGap{Skipped: 250}, false)

	own(searchedMessages + 500)
	send(2*searchedMessages, "out.another", "another", "1")
	own(10)
	expect("more than is read, far back in the sink", maxNewestMessages, outputGap{Skipped: searchedMessages + 460, Estimated: true}, false)
	position = ""
	expect("a page that has just been opened", maxNewestMessages, outputGap{}, false)

	own(5)
	check(conn.Purge(t.Context(), "OUT", ">", must(conn.Info(t.Context(), "OUT")).Last))
	expect("the sink has removed unread results", 1, outputGap{Removed: true}, false)

	for _, n := range []int{2, 4} {
		check(must(natsjs.New(conn.NC)).DeleteStream(t.Context(), "OUT"))
		createSink()
		own(n)
		expect(fmt.Sprintf("a new sink with %d results", n), n, outputGap{}, true)
	}

	for path, want := range map[string]string{"p0/results?after=x": "not the position", "p0/early": "not results, late or rejected",
		"p1/late": "no such pipeline", "*/late": "no such pipeline"} {
		if _, err := api.Call[outputPage](t.Context(), client, http.MethodGet, "/v1/console/pipelines/"+path, nil); err == nil ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

func TestOutputsThatTheHostMayNotReadAreNoOutage(t *testing.T) {
	permissions := &server.Permissions{Publish: &server.SubjectPermission{Deny: []string{"$JS.API.CONSUMER.CREATE.OUT.>"}}}
	nats := must(server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir(),
		Users: []*server.User{{Username: "host", Password: "host", Permissions: permissions}},
	}))
	nats.Start()
	t.Cleanup(func() {
		nats.Shutdown()
		nats.WaitForShutdown()
	})
	if !nats.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	connection := settings.Connection{URL: settings.URLs(nats.ClientURL()), User: "host", Password: "host"}
	conn := must(natsclient.Open(t.Context(), settings.Settings{NATS: connection}, quiet))
	t.Cleanup(conn.Close)
	host, client := startHost(t, conn)
	storePaused(t, host, client, 1)
	if err := conn.Create(t.Context(), jetstream.Config{Name: "OUT", Subjects: []string{"out.>"}}); err != nil {
		t.Fatal(err)
	}
	must(conn.Publish(t.Context(), "OUT", jetstream.Message{Subject: "out.p0"}))

	page, err := api.Call[outputPage](t.Context(), client, http.MethodGet, "/v1/console/pipelines/p0/results", nil)
	if err != nil || !strings.Contains(page.Unreadable, "$JS.API.CONSUMER.CREATE.OUT") {
		t.Errorf("got %+v and %v, want a page that names the missing permission", page, err)
	}
}

func TestResultRowsKeepLargeIntegersAndBoundTheirSize(t *testing.T) {
	row := resultRow(&jetstream.Message{
		Data: fmt.Appendf(nil, `{"key":"x%s","timing":"late","value":{"n":9007199254740993}}`, strings.Repeat("é", shownBytes)),
	})
	if want := "x" + strings.Repeat("é", shownBytes/2-1) + "…"; row.Key != want || row.Value != `{"n":9007199254740993}` {
		t.Errorf("got key %q and value %s", row.Key, row.Value)
	}
}

func TestAnEmptyModuleIsRefusedAsEmpty(t *testing.T) {
	_, client := startHost(t, startBroker(t))
	_, err := client.Push(t.Context(), "mine@1", []byte{})
	wantProblem(t, err, http.StatusBadRequest, "the module is empty")
}
