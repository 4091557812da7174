package doctor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
	"github.com/wasmark/wasmark/host/internal/settings"
	"github.com/wasmark/wasmark/host/internal/tools/doctor"
)

type config = natsjs.StreamConfig

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start runs a server whose one account has these limits, and returns a connection that may do anything.
func start(t *testing.T, limits, permissions string, streams ...config) *nats.Conn {
	t.Helper()
	path := filepath.Join(t.TempDir(), "nats.conf")
	must(t, os.WriteFile(path, fmt.Appendf(nil, `jetstream {}
no_auth_user: admin
accounts {A: {jetstream: {%s}, users: [{user: admin, password: admin}, {user: host, password: host, permissions: {%s}}]}}`, limits, permissions), 0o600))
	opts, err := server.ProcessConfigFile(path)
	must(t, err)
	opts.Host, opts.Port, opts.StoreDir, opts.NoSigs = "127.0.0.1", server.RANDOM_PORT, t.TempDir(), true
	s, err := server.NewServer(opts)
	must(t, err)
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	s.Start()
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	nc, err := nats.Connect(s.ClientURL())
	must(t, err)
	t.Cleanup(nc.Close)
	js, err := natsjs.New(nc)
	must(t, err)
	for _, c := range streams {
		_, err := js.CreateStream(t.Context(), c)
		must(t, err)
	}
	return nc
}

func pipeline(name, source, sink string, more ...string) string {
	return fmt.Sprintf("name: %s\nsources: [{%s}]\nplugin: {ref: 'builtin:stats'}\nwindow: {type: tumbling, size: 10s}\nsink: "+
		"{subject: 'out.%[1]s.{key}', %[3]s}\n%s\n",
		name, source, sink, strings.Join(more, "\n"))
}

var plain = pipeline("a", "stream: IN", "stream: OUT")

// examine returns each finding as one line.
func examine(t *testing.T, admin *nats.Conn, texts ...string) (lines []string) {
	t.Helper()
	var pipelines []*spec.Pipeline
	for _, text := range texts {
		files, err := spec.Parse("test", []byte(text))
		must(t, err)
		pipelines = append(pipelines, &files[0].Pipeline)
	}
	inspector, err := natsclient.OpenInspector(t.Context(), settings.Connection{
		URL: settings.URLs(admin.ConnectedUrl()), User: "host", Password: "host",
	})
	must(t, err)
	defer inspector.Close()
	report, err := doctor.Examine(t.Context(), inspector,
		doctor.Host{Prefix: "W", Lease: 12 * time.Second, CheckpointInterval: 30 * time.Second}, pipelines)
	must(t, err)
	for _, f := range report.Findings {
		lines = append(lines, fmt.Sprintf("%s: %s => %s", f.Severity, f.Cause, f.Fix))
	}
	return lines
}

// want compares findings with patterns, in which … stands for any text.
func want(t *testing.T, got []string, patterns ...string) {
	t.Helper()
	if !slices.EqualFunc(got, patterns, func(line, pattern string) (found bool) {
		for part := range strings.SplitSeq(pattern, "…") {
			_, line, found = strings.Cut(line, part)
			if !found {
				break
			}
		}
		return found
	}) {
		t.Errorf("got\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(patterns, "\n\t"))
	}
}

func in(c config) config {
	c.Name, c.Subjects = "IN", []string{"in.>"}
	return c
}

func out(c config) config {
	c.Name, c.Subjects = "OUT", []string{"out.>", "_wasmark.OUT.>"}
	return c
}

func fit(c config) config {
	c.AllowAtomicPublish, c.AllowRollup = true, true
	return out(c)
}

func TestStreams(t *testing.T) {
	source, second := in(config{}), pipeline("b", "stream: IN", "stream: OUT")
	republishing := fit(config{RePublish: &natsjs.RePublish{Source: "out.*.*", Destination: "copy.{{wildcard(2)}}.$1"}})
	copies := config{Name: "COPY", Subjects: []string{"copy.key.a"}}
	for name, c := range map[string]struct {
		limits    string
		streams   []config
		pipelines []string
		want      []string
	}{
		"nothing to do": {streams: []config{source, fit(config{})}},
		"missing source": {
			pipelines: []string{pipeline("a", "stream: IN, subjects: [in.a]", "stream: OUT")},
			want:      []string{"problem: source stream IN does not exist => nats stream add IN --defaults --subjects in.a"},
		},
		"work queue": {
			streams: []config{in(config{Retention: natsjs.WorkQueuePolicy})}, want: []string{"problem: …work-queue…--source IN"},
		},
		"per subject": {streams: []config{in(config{MaxMsgsPerSubject: 5})}, want: []string{"problem: …last 5…--max-msgs-per-subject=-1"}},
		"idle filter": {
			streams: []config{source}, pipelines: []string{pipeline("a", "stream: IN, subjects: ['*.a.b', inn.a]", "stream: OUT")},
			want: []string{"problem: the filter inn.a matches none…--subjects 'in.>,inn.a'"},
		},
		"filter on a mirror": {
			streams:   []config{source, {Name: "COPY", Mirror: &natsjs.StreamSource{Name: "IN"}}},
			pipelines: []string{pipeline("a", "stream: COPY, subjects: [in.a]", "stream: OUT")},
		},
		"age within a takeover": {
			streams: []config{in(config{MaxAge: 16 * time.Second})}, want: []string{"problem: …lease of 12s…--max-age 4m"},
		},
		"age past a takeover": {
			streams: []config{in(config{MaxAge: 17 * time.Second})}, want: []string{"warning: …not every 30s…--max-age 4m"},
		},
		"ample age":        {streams: []config{in(config{MaxAge: 4 * time.Minute})}},
		"enough consumers": {streams: []config{in(config{MaxConsumers: 2})}, pipelines: []string{plain, second}},
		"too few consumers": {
			limits: "max_consumers: 1", streams: []config{in(config{MaxConsumers: 1})}, pipelines: []string{plain, second},
			want: []string{"problem: …--max-consumers 2", "problem: …max_consumers to 2"},
		},
		"chain": {streams: []config{source}, pipelines: []string{plain, pipeline("b", "pipeline: a", "stream: OUT")}},
		"missing upstream": {
			pipelines: []string{pipeline("b", "pipeline: a", "stream: OUT")},
			want:      []string{"problem: b reads pipeline a, which does not exist"},
		},

		"one edit for two pipelines": {
			streams: []config{source, {Name: "OUT", Subjects: []string{"old"}}}, pipelines: []string{plain, second},
			want: []string{
				"problem: …=> nats stream edit OUT --subjects 'old,out.a.*,_wasmark.OUT.>,out.b.*' --allow-batch --allow-rollup",
			},
		},
		"overlap": {
			streams: []config{source, {Name: "ALL", Subjects: []string{"out.>"}}},
			want:    []string{"problem: …out.a.*, which overlaps those of stream ALL"},
		},
		"overlap between new sinks": {
			streams:   []config{source},
			pipelines: []string{plain, pipeline("b", "stream: IN", "stream: TWO", "late: {subject: out.a.late}")},
			want:      []string{"problem: stream TWO needs the subject out.a.late, which overlaps those of stream OUT"},
		},
		"deny purge": {
			streams: []config{source, out(config{DenyPurge: true})}, want: []string{"problem: …denies purges…at_least_once"},
		},
		"deny purge, harmless": {
			streams:   []config{source, out(config{DenyPurge: true})},
			pipelines: []string{pipeline("a", "stream: IN", "stream: OUT, guarantee: at_least_once")},
		},
		"interest sink": {
			streams: []config{source, fit(config{Retention: natsjs.InterestPolicy})},
			want:    []string{"problem: sink stream OUT has interest retention"},
		},
		"several faults": {
			streams:   []config{source, fit(config{NoAck: true, MaxMsgSize: 1023, Storage: natsjs.MemoryStorage})},
			pipelines: []string{pipeline("a", "stream: IN", "stream: OUT, replicas: 3, min_replicas: 2", "late: {subject: out.late}")},
			want: []string{
				"problem: …--replicas 3", "problem: …--ack", "problem: …1023…--max-msg-size=-1", "warning: …memory",
				"warning: …without its payload",
			},
		},
		"least message size": {streams: []config{source, fit(config{MaxMsgSize: 1024})}},
		"replicas without a cluster": {
			streams: []config{source}, pipelines: []string{pipeline("a", "stream: IN", "stream: OUT, replicas: 3, min_replicas: 2")},
			want: []string{"problem: …in no cluster", "problem: sink.min_replicas is 2"},
		},
		"republished into a stream": {
			streams: []config{source, republishing, copies},
			want:    []string{"warning: sink stream OUT republishes into stream COPY…=> let COPY source OUT instead"},
		},
		"republished at least once": {
			streams: []config{source, republishing, copies}, pipelines: []string{
				pipeline("a", "stream: IN", "stream: OUT, guarantee: at_least_once"),
			},
		},
		"republished to subscribers": {streams: []config{source, republishing}},
		"reserved name": {
			streams: []config{source}, pipelines: []string{pipeline("a", "stream: IN", "stream: W_CONTROL")},
			want: []string{"problem: …themselves"},
		},

		"own streams made wrongly": {
			streams: []config{
				source, {Name: "W_CONTROL", Subjects: []string{"x"}, MaxAge: time.Hour}, {Name: "W_OBJECTS", DenyPurge: true},
			},
			want: []string{
				"problem: stream W_CONTROL needs…no age limit => nats stream edit W_CONTROL…--max-age 0s…'x,_wasmark.W_CONTROL.>'",
				"problem: …W_OBJECTS, which denies purges…nats stream add W_OBJECTS",
			},
		},
		"too few streams": {
			limits: "max_streams: 3", streams: []config{source}, want: []string{"problem: …create stream OUT…max_streams to 4"},
		},
		"size limit demanded": {
			limits: "max_bytes_required: true", streams: []config{in(config{MaxBytes: 1 << 20}), fit(config{MaxBytes: 1 << 20})},
			want: []string{"problem: …add W_CONTROL…--max-bytes", "problem: …add W_OBJECTS…--max-bytes"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.pipelines == nil {
				c.pipelines = []string{plain}
			}
			want(t, examine(t, start(t, c.limits, "", c.streams...), c.pipelines...), c.want...)
		})
	}
}

func TestNoFixEditsABucket(t *testing.T) {
	admin := start(t, "", "", in(config{}))
	js, err := natsjs.New(admin)
	must(t, err)
	_, err = js.CreateKeyValue(t.Context(), natsjs.KeyValueConfig{Bucket: "prices", TTL: 10 * time.Second})
	must(t, err)

	const copyIt = "=> leave the bucket as it is…nats stream add LOG_KV_prices --defaults --source KV_prices"
	asSource := examine(t, admin, pipeline("a", "stream: KV_prices, subjects: ['$KV.prices.>', other]", "stream: OUT"))
	want(t, asSource, "problem: the filter other matches none", "problem: …only the last 1…"+copyIt, "problem: …for only 10s…"+copyIt)
	asSink := examine(t, admin, pipeline("a", "stream: IN", "stream: KV_prices"))
	want(t, asSink, "problem: …KV_prices…bucket…=> write to another stream")
	if got := strings.Join(slices.Concat(asSource, asSink), "\n"); strings.Contains(got, "stream edit") {
		t.Errorf("a fix edits the bucket:\n%s", got)
	}
}

func TestAMirrorThatCannotReadItsOriginIsNamed(t *testing.T) {
	admin := start(t, "", "", config{Name: "COPY", Mirror: &natsjs.StreamSource{Name: "GONE"}})
	var got []string
	for deadline := time.Now().Add(time.Minute); len(got) == 0 && time.Now().Before(deadline); {
		got = examine(t, admin, pipeline("a", "stream: COPY", "stream: OUT"))
	}
	want(t, got, "warning: source stream COPY mirrors GONE and cannot read it: stream not found…=> check stream GONE")
}

func TestStorageThatIsNearlyFullIsNamed(t *testing.T) {
	admin := start(t, "max_file: 1MB", "", in(config{}), fit(config{}))
	js, err := natsjs.New(admin)
	must(t, err)
	for _, step := range []struct {
		bytes int
		want  []string
	}{
		{800_000, nil},
		{100_000, []string{"warning: the account has used 85% of JetStream's file storage (0.9 of 1.0 MiB)"}},
		{140_000, []string{"problem: the account has used 99%"}},
	} {
		_, err := js.Publish(t.Context(), "in.a", make([]byte, step.bytes))
		must(t, err)
		want(t, examine(t, admin, plain), step.want...)
	}
}

func TestADenyListIsNamed(t *testing.T) {
	admin := start(t, "", `publish: {deny: ["out.a.secret"]}, subscribe: {deny: ["> workers"]}`, in(config{}))
	want(t, examine(t, admin, plain), `problem: …"out.a.*"…=> take "out.a.secret" out of the user's publish deny list`)
}

func TestAUserWhoMayDoNothingHearsOfEverything(t *testing.T) {
	got := strings.Join(examine(t, start(t, "", `publish: {deny: [">"]}, subscribe: {deny: [">"]}`), plain), "\n")
	for _, part := range []string{`"_INBOX.>" to the user's subscribe`, `"$JS.API.INFO"`, `"out.a.*"`, "stream IN was not examined"} {
		if !strings.Contains(got, part) {
			t.Errorf("no %s in\n%s", part, got)
		}
	}
}

func TestProbesReachNoStreamAndNoSubscriber(t *testing.T) {
	control := config{Name: "W_CONTROL", Subjects: []string{"_wasmark.W_CONTROL.>"}, MaxMsgsPerSubject: 1}
	admin := start(t, "", `publish: {deny: ["$SYS.>", "_wasmark.OUT.>"]}`, in(config{}), fit(config{}), control)
	js, err := natsjs.New(admin)
	must(t, err)
	_, err = js.Publish(t.Context(), "_wasmark.W_CONTROL.kept", nil) // a purge that got through would remove it
	must(t, err)
	overheard, err := admin.SubscribeSync(">")
	must(t, err)
	must(t, admin.Flush())

	want(t, examine(t, admin, plain), `problem: …"_wasmark.OUT.>"`, `warning: …"$SYS.REQ.USER.INFO"`)

	must(t, admin.Publish("end", nil))
	looks := []string{
		"$JS.API.INFO", "$JS.API.STREAM.INFO.", "$JS.API.STREAM.NAMES", "$JS.API.STREAM.MSG.GET.W_CONTROL", "$JS.EVENT.ADVISORY.API",
		"_INBOX.",
	}
	for {
		m, err := overheard.NextMsg(time.Minute)
		must(t, err)
		if m.Subject == "end" {
			break
		}
		if strings.Contains(m.Subject, "doctor") ||
			!slices.ContainsFunc(looks, func(look string) bool { return strings.HasPrefix(m.Subject, look) }) {
			t.Errorf("a subscriber got a message on %s", m.Subject)
		}
	}
	held := map[string]uint64{}
	for info := range js.ListStreams(t.Context()).Info() {
		held[info.Config.Name] = info.State.Msgs + uint64(info.State.Consumers)
	}
	if got := fmt.Sprint(held); got != "map[IN:0 OUT:0 W_CONTROL:1]" {
		t.Errorf("the streams hold %s", got)
	}
}
