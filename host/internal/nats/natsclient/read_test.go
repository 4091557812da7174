package natsclient_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/testport"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
)

// throughLeaf returns a connection to a leaf node whose hub has stream S.
func throughLeaf(t *testing.T, hubConfig, leafConfig string, flags ...string) (c *natsclient.Conn, leaf *server.Server) {
	t.Helper()
	link := testport.Reserve(t)
	hub := configuredServer(t, fmt.Sprintf("%s\nleafnodes {listen: %q}", hubConfig, link))
	return leafOf(t, hub, link, leafConfig, flags...)
}

// throughLeafOfCluster is throughLeaf for a hub of three servers.
func throughLeafOfCluster(t *testing.T) (c *natsclient.Conn, hub *server.Server) {
	t.Helper()
	hub = startCluster(t, noDomain+"\nleafnodes {listen: \"127.0.0.1:-1\"}").servers[0]
	c, _ = leafOf(t, hub, fmt.Sprint("127.0.0.1:", sure(hub.Varz(nil)).LeafNode.Port), noDomain)
	return c, hub
}

// leafOf creates stream S on a hub that takes leaf nodes at link, and connects through a new one.
func leafOf(t *testing.T, hub *server.Server, link, leafConfig string, flags ...string) (c *natsclient.Conn, leaf *server.Server) {
	t.Helper()
	leaf = configuredServer(t, fmt.Sprintf("%s\nleafnodes {remotes: [{url: \"nats://%s\"}]}", leafConfig, link))
	atHub, _ := mustOpen(t, urlFlag(hub))
	mustCreate(t, atHub, jetstream.Config{Name: "S", Subjects: []string{"s.>"}})
	pollUntil(t, "the hub answers at the leaf", func() bool {
		var err error
		c, _, err = openWith(t, append(flags, urlFlag(leaf))...)
		return err == nil
	})
	return c, leaf
}

// noDomain lets JetStream's requests cross a leaf link between servers that have no domain.
const noDomain = `default_js_domain {"$G": ""}`

func TestReadingLargeMessagesLeavesALeafLinkUp(t *testing.T) {
	for name, setUp := range map[string]struct{ hub, leaf, flag string }{
		"a leaf without JetStream": {"jetstream {domain: hub}", "", "--js-domain=hub"},
		"a leaf with a domain":     {"jetstream {domain: hub}", "jetstream {domain: edge}", "--js-domain=hub"},
		"no domains":               {withJetStream + noDomain, noDomain, "--js-domain="},
	} {
		t.Run(name, func(t *testing.T) {
			c, leaf := throughLeaf(t, setUp.hub, setUp.leaf, setUp.flag)
			ctx, link := t.Context(), sure(leaf.Leafz(nil)).Leafs[0].ID
			header, data := jetstream.Header{{Name: "A", Value: "b"}}, make([]byte, 1_000_000)
			for _, subject := range []string{"s.a", "s.b", "s.a", "s.b"} {
				sure(c.Publish(ctx, "S", jetstream.Message{Subject: subject, Header: header, Data: data}))
			}
			next, last := sure(c.Next(ctx, "S", "s.a", 2)), sure(c.Last(ctx, "S", "s.a"))
			for _, m := range []jetstream.Message{next, last} {
				if m.Seq != 3 || m.Subject != "s.a" || len(m.Data) != len(data) || fmt.Sprint(m.Header) != fmt.Sprint(header) {
					t.Errorf("got message %d on %s, with %d bytes and %v", m.Seq, m.Subject, len(m.Data), m.Header)
				}
			}
			want := jetstream.StreamPosition{Seq: 3, Time: next.Time}
			if found, since := sure(c.Find(ctx, "S", ">", 3)), sure(c.Since(ctx, "S", time.Unix(0, next.Time))); found != want ||
				since != want {
				t.Errorf("Find gave %v and Since %v, want %v", found, since, want)
			}
			_, findErr := c.Find(ctx, "S", "s.a", 4)
			_, lastErr := c.Last(ctx, "S", "s.c")
			_, sinceErr := c.Since(ctx, "S", time.Now().Add(time.Hour))
			for _, err := range []error{findErr, lastErr, sinceErr} {
				if !errors.Is(err, jetstream.ErrNoMessage) {
					t.Errorf("a message that is not there: %v", err)
				}
			}
			if links := sure(leaf.Leafz(nil)).Leafs; len(links) != 1 || links[0].ID != link {
				t.Error("the link was cut")
			}
			pollUntil(t, "only the two consumers of Find are left, which stay a while", func() bool {
				return sure(c.JS.Stream(ctx, "S")).CachedInfo().State.Consumers <= 2
			})
		})
	}
}

func TestLookupsPassOverRemovedMessages(t *testing.T) {
	behindLeaf, _ := throughLeaf(t, "jetstream {domain: hub}", "", "--js-domain=hub")
	behindCluster, _ := throughLeafOfCluster(t)
	for name, c := range map[string]*natsclient.Conn{"embedded": withStream(t), "leaf": behindLeaf, "leaf of a cluster": behindCluster} {
		ctx := t.Context()
		stamps := []jetstream.StreamPosition{{}} // by sequence
		for range 6 {
			seq := sure(c.Publish(ctx, "S", jetstream.Message{Subject: "s.a"}))
			stamps = append(stamps, jetstream.StreamPosition{Seq: seq, Time: sure(c.Info(ctx, "S")).Newest})
		}
		for _, seq := range []uint64{1, 3, 4, 6} {
			if err := sure(c.JS.Stream(ctx, "S")).DeleteMsg(ctx, seq); err != nil {
				t.Fatal(err)
			}
		}
		check := func(question string, got jetstream.StreamPosition, err error, want uint64) {
			t.Helper()
			if got != stamps[want] || errors.Is(err, jetstream.ErrNoMessage) != (want == 0) {
				t.Errorf("%s: %s gave %v and %v, want %v", name, question, got, err, stamps[want])
			}
		}
		for from, want := range []uint64{2, 2, 2, 5, 5, 5, 0} {
			got, err := c.Find(ctx, "S", ">", uint64(from))
			check(fmt.Sprint("Find from ", from), got, err, want)
			got, err = c.Since(ctx, "S", time.Unix(0, stamps[from].Time))
			check(fmt.Sprint("Since the time of ", from), got, err, want)
		}
		for year, want := range map[int]uint64{1: 2, 1500: 2, 2400: 0, 9999: 0} {
			got, err := c.Since(ctx, "S", time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC))
			check(fmt.Sprint("Since the year ", year), got, err, want)
		}
	}
}

func TestInfoDescribesAMirror(t *testing.T) {
	c, ctx := withStream(t), t.Context()
	sure(c.Publish(ctx, "S", jetstream.Message{Subject: "s.a"}))
	origin := sure(c.Info(ctx, "S"))
	for name, from := range map[string]string{"COPY": "S", "ORPHAN": "MISSING"} {
		sure(c.JS.CreateStream(ctx, natsjs.StreamConfig{Name: name, Mirror: &natsjs.StreamSource{Name: from}}))
	}
	var mirror jetstream.Info
	pollUntil(t, "the mirror has the message", func() bool {
		mirror = sure(c.Info(ctx, "COPY"))
		return mirror.Last == 1
	})
	if m := mirror.Mirror; origin.Mirror != nil || m.Origin != "S" || m.Lag != 0 || m.Silence < 0 || mirror.Newest != origin.Newest {
		t.Errorf("the mirror is %+v with %+v, and its origin %+v", mirror, m, origin)
	}
	if m := sure(c.Info(ctx, "ORPHAN")).Mirror; m.Origin != "MISSING" || m.Silence >= 0 {
		t.Errorf("a mirror that has never heard from its origin is %+v", m)
	}
}

// requestsOf returns the JetStream requests that do makes.
func requestsOf(t *testing.T, c *natsclient.Conn, do func()) string {
	t.Helper()
	sub := sure(c.NC.SubscribeSync(c.APISubject(">")))
	defer sub.Unsubscribe() //nolint:errcheck // it also ends with the connection
	do()
	if err := c.NC.Flush(); err != nil {
		t.Fatal(err)
	}
	var subjects []string
	for waiting, _, _ := sub.Pending(); waiting > 0; waiting-- {
		subjects = append(subjects, strings.TrimPrefix(sure(sub.NextMsgWithContext(t.Context())).Subject, c.APISubject("")))
	}
	return strings.Join(subjects, " ")
}

func TestWatchingASilentSubjectIsCheap(t *testing.T) {
	ctx := t.Context()
	watch := func(c *natsclient.Conn) string {
		return requestsOf(t, c, func() {
			for range 3 {
				seq := sure(c.Publish(ctx, "S", jetstream.Message{Subject: "s.busy"}))
				if _, err := c.Find(ctx, "S", "s.silent", seq); !errors.Is(err, jetstream.ErrNoMessage) {
					t.Errorf("a silent subject: %v", err)
				}
			}
			seq := sure(c.Publish(ctx, "S", jetstream.Message{Subject: "s.silent"}))
			if found := sure(c.Find(ctx, "S", "s.silent", seq-1)); found.Seq != seq {
				t.Errorf("found %d, want %d", found.Seq, seq)
			}
		})
	}
	if got := watch(withStream(t)); got != strings.TrimSpace(strings.Repeat("STREAM.MSG.GET.S ", 4)) {
		t.Errorf("four questions took %s", got)
	}

	c, _ := throughLeaf(t, "jetstream {domain: hub}", "", "--js-domain=hub")
	if got := watch(c); strings.Count(got, "CONSUMER.CREATE") != 1 {
		t.Errorf("through a leaf node, four questions took %s", got)
	}
	sure(c.JS.UpdateStream(ctx, natsjs.StreamConfig{Name: "S", Subjects: []string{"s.>"}, MaxMsgSize: 512 << 10}))
	if got := watch(c); strings.Contains(got, "CONSUMER") {
		t.Errorf("with a limit on the size of messages, four questions took %s", got)
	}
}

func TestCheckingLaterPositionsThroughALeafTakesOneConsumer(t *testing.T) {
	c, _ := throughLeaf(t, "jetstream {domain: hub}", "", "--js-domain=hub")
	ctx := t.Context()
	got := requestsOf(t, c, func() {
		for _, more := range []int{1, 1, 500, 7} {
			seq := sure(c.Publish(ctx, "S", slices.Repeat([]jetstream.Message{{Subject: "s.a"}}, more)...))
			want := jetstream.StreamPosition{Seq: seq, Time: sure(c.Info(ctx, "S")).Newest}
			sure(c.Publish(ctx, "S", jetstream.Message{Subject: "s.later"}))
			if found := sure(c.Find(ctx, "S", ">", seq)); found != want {
				t.Errorf("found %v, want %v", found, want)
			}
		}
	})
	if n := strings.Count(got, "CONSUMER.CREATE"); n != 1 {
		t.Errorf("four questions took %d consumers", n)
	}
}

func TestAUserWithoutConsumersStillReadsThroughALeaf(t *testing.T) {
	c, _ := throughLeaf(t, "jetstream {domain: hub}",
		`authorization {users: [{user: u, password: hunter2, permissions: {publish: {deny: "$JS.hub.API.CONSUMER.>"}}}]}`,
		"--js-domain=hub", "--user=u", "--password=hunter2")
	sure(c.Publish(t.Context(), "S", jetstream.Message{Subject: "s.a"}))
	if m := sure(c.Next(t.Context(), "S", "s.a", 1)); m.Seq != 1 {
		t.Errorf("got %+v", m)
	}
}
