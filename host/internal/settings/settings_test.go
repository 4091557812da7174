package settings

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// A given is everything that Load can see. Fields hold words split at spaces.
type given struct {
	file     string // host.yaml
	env      string
	args     string
	context  string // the context "work"
	selected bool
}

func (g given) load(t *testing.T) (Settings, error) {
	t.Helper()
	for _, v := range os.Environ() {
		if name, _, _ := strings.Cut(v, "="); strings.HasPrefix(name, "NATS_") || strings.HasPrefix(name, "WASMARK_") ||
			strings.HasPrefix(name, "OPENLINEAGE_") {
			t.Setenv(name, "")
		}
	}
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("XDG_CONFIG_HOME", dir)
	for v := range strings.FieldsSeq(g.env) {
		name, value, _ := strings.Cut(v, "=")
		t.Setenv(name, value)
	}
	args := strings.Fields(g.args)
	if g.file != "" {
		write(t, "host.yaml", g.file)
		args = append(args, "--config", "host.yaml")
	}
	if g.context != "" {
		write(t, "nats/context/work.json", g.context)
	}
	if g.selected {
		write(t, "nats/context.txt", "work\n")
	}
	fs := pflag.NewFlagSet("", pflag.ContinueOnError)
	AddFlags(fs)
	if err := fs.Parse(args); err != nil {
		t.Fatal(err)
	}
	return Load(fs)
}

func (g given) mustLoad(t *testing.T) Settings {
	t.Helper()
	s, err := g.load(t)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestDefaults(t *testing.T) {
	hostname, _ := os.Hostname()
	want := Settings{
		NATS:    Connection{Timeout: 5 * time.Second},
		DataDir: "./wasmark-data", NATSListen: "127.0.0.1:4222", Sync: 2 * time.Minute,
		Prefix: "WASMARK", Name: hostname, MaxPipelines: 10_000, Lease: 12 * time.Second, CheckpointInterval: 30 * time.Second,
		Listen: "127.0.0.1:8470", OpenLineage: OpenLineage{Namespace: "wasmark"},
	}
	for _, g := range []given{{}, {file: "# nothing\n"}, {file: "---\nlease:\n"}, {env: "WASMARK_LEASE= WASMARK_HOST=x"}} {
		if diff := cmp.Diff(want, g.mustLoad(t)); diff != "" {
			t.Errorf("%+v:\n%s", g, diff)
		}
	}
}

func TestEachLayerIsOverTheOneBefore(t *testing.T) {
	g := given{context: `{"url":"nats://a.test","token":"context"}`, args: "--context work"}
	for _, step := range []struct {
		want Secret
		add  func()
	}{
		{"context", func() {}},
		{"cli", func() { g.env += " NATS_TOKEN=cli" }},
		{"file", func() { g.file = "token: file" }},
		{"variable", func() { g.env += " WASMARK_TOKEN=variable" }},
		{"flag", func() { g.args += " --token flag" }},
	} {
		step.add()
		if got := g.mustLoad(t).NATS.Token; got != step.want {
			t.Errorf("token is %q, want %q", string(got), string(step.want))
		}
	}
}

func TestFileInAnyEncoding(t *testing.T) {
	const file = "nats: [a.test, 'tls://b.test']\nuser: me\npassword: 0123\ntlsfirst: true\nsync: always\nreplicas: 5\n" +
		"name: 서울\nlease: 1m30s\ncheckpoint-interval: 1d\nlisten: off\nlog-level: DEBUG\nlog-format: json\n"
	want := Settings{
		NATS: Connection{URL: "a.test,tls://b.test", URLOrigin: "host.yaml:1:7", User: "me", Password: "0123",
			TLSFirst: true, Timeout: 5 * time.Second},
		DataDir: "./wasmark-data", NATSListen: "127.0.0.1:4222", Prefix: "WASMARK", Replicas: 5, Name: "서울",
		MaxPipelines: 10_000, Lease: 90 * time.Second, CheckpointInterval: 24 * time.Hour, LogLevel: slog.LevelDebug, LogJSON: true,
		OpenLineage: OpenLineage{Namespace: "wasmark"},
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(file)
	for _, text := range []string{file, "\ufeff" + strings.ReplaceAll(file, "\n", "\r\n"), utf16} {
		if diff := cmp.Diff(want, given{file: text}.mustLoad(t)); diff != "" {
			t.Errorf("%q:\n%s", text, diff)
		}
	}
}

func TestLabels(t *testing.T) {
	longest := strings.Repeat("x", limit.SettingNameBytes-2)
	for g, want := range map[given]map[string]string{
		{file: "labels: zone=a, disk=ssd"}:   {"zone": "a", "disk": "ssd"},
		{env: "WASMARK_LABELS=a=" + longest}: {"a": longest},
	} {
		if diff := cmp.Diff(want, g.mustLoad(t).Labels); diff != "" {
			t.Errorf("%+v:\n%s", g, diff)
		}
	}
	for text, want := range map[string]string{
		"zone": "NAME=VALUE", "=a": "NAME=VALUE", "zone=a disk=ssd": "NAME=VALUE", "a=1,a=2": "given twice",
		"{zone: a}": "write it as zone=a", "ab=" + longest: "at most 255 bytes",
	} {
		if _, err := (given{file: "labels: " + text}).load(t); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestConnection(t *testing.T) {
	const work = `{"url":"nats://a.test:4222,nats://b.test:4222","user":"u","password":"p",` +
		`"ca":"ca.pem","jetstream_domain":"hub","tls_first":false}`
	whole := func(url URLs, origin string) Connection {
		return Connection{URL: url, URLOrigin: origin, User: "u", Password: "p", TLSCA: "ca.pem", JSDomain: "hub"}
	}
	for name, c := range map[string]struct {
		given
		want Connection
	}{
		"a selected context leaves serve embedded": {given{context: work, selected: true}, Connection{}},
		"a selected context serves its own server": {given{context: work, selected: true, args: "--nats B.test"},
			whole("B.test", "--nats")},
		"a selected context serves no other": {
			given{context: work, selected: true, args: "--nats a.test,c.test"}, Connection{URL: "a.test,c.test", URLOrigin: "--nats"}},
		"a broken selection is ignored": {given{context: "{", selected: true, args: "--nats a.test"},
			Connection{URL: "a.test", URLOrigin: "--nats"}},
		"a named context names the server": {
			given{context: work, env: "NATS_CONTEXT=work"}, whole("nats://a.test:4222,nats://b.test:4222", `context "work"`)},
		"a context by path": {given{context: work, args: "--context nats/context/work.json --nats c.test"}, whole("c.test", "--nats")},
		"a higher login replaces a lower one": {
			given{env: "NATS_URL=a.test NATS_USER=u NATS_PASSWORD=p NATS_NKEY=k", args: "--creds c"},
			Connection{URL: "a.test", URLOrigin: "NATS_URL", Creds: "c"}},
		"a login may span layers": {given{env: "NATS_PASSWORD=p", args: "--user u"}, Connection{User: "u", Password: "p"}},
		"a user alone is a token": {given{env: "NATS_USER=t"}, Connection{Token: "t"}},
		"embedded overrides the others": {given{env: "NATS_URL=a.test NATS_CONTEXT=gone", file: "creds: c", args: "--nats embedded"},
			Connection{}},
		"the CLI's files are its own": {given{env: "NATS_CREDS=c NATS_CA=ca"}, Connection{}},
		"the CLI's variables": {
			given{env: "NATS_URL=a.test NATS_JWT=j NATS_SEED=s NATS_CERT=c NATS_KEY=k NATS_CA=a"},
			Connection{URL: "a.test", URLOrigin: "NATS_URL", JWT: "j", Seed: "s", TLSCert: "c", TLSKey: "k", TLSCA: "a"}},
		"a context's path is expanded": {
			given{context: `{"url":"a.test","creds":"~/$WHO.creds"}`, env: "HOME=h USERPROFILE=h WHO=me", args: "--context work"},
			Connection{URL: "a.test", URLOrigin: `context "work"`, Creds: filepath.Join("h", "me.creds")}},
	} {
		t.Run(name, func(t *testing.T) {
			c.want.Timeout = 5 * time.Second
			if diff := cmp.Diff(c.want, c.mustLoad(t).NATS); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		given
		want string
	}{
		{given{file: "name: a\ndata_dir: x"}, `host.yaml:2:1: unknown setting "data_dir": did you mean "data-dir"?`},
		{given{file: "window: {size: 5s}"}, `host.yaml:1:1: unknown setting "window"`},
		{given{file: "lease: 5"}, "host.yaml:1:8: lease: "},
		{given{file: "lease: 5s\nlease: 6s"}, "host.yaml:2:1: lease is already set at host.yaml:1:8"},
		{given{file: "nats:\n  url: x"}, "host.yaml:1:1: nats takes a single value"},
		{given{file: "name: [a]"}, "name takes a single value"},
		{given{file: "password:hunter2"}, "host.yaml:1:1: expected lines"},
		{given{file: "user: u\npassword: \"hunter2"}, "host.yaml:2:11: not valid YAML"},
		{given{file: "user: u\npassword: *hunter2"}, "password takes a single value"},
		{given{args: "--config gone.yaml"}, "read settings: open gone.yaml"},
		{given{env: "WASMARK_CONFIG=gone.yaml"}, "read settings: open gone.yaml"},
		{given{env: "WASMARK_CHECKPOINT_INTERVAL=30"}, "WASMARK_CHECKPOINT_INTERVAL: "},
		{given{env: "NATS_TIMEOUT=soon"}, "NATS_TIMEOUT: "},
		{given{args: "--sync never"}, `(or write "always")`},
		{given{args: "--replicas -1"}, `--replicas: "-1" is not a whole number from 0 to 5`},
		{given{args: "--prefix a.b"}, "--prefix: "},
		{given{args: "--log-level loud --log-format xml"}, "warn or error\n--log-format: "},
		{given{args: "--nats-listen 4222"}, `--nats-listen: "4222" is not an address`},
		{given{args: "--nats-listen u:hunter2@a.test:1"}, "holds no credentials"},
		{given{args: "--listen :8470"}, "can be reached from other machines"},
		{given{args: "--api-admin-token hunter2-fifteen"}, "--api-admin-token: a token needs at least 16"},
		{given{args: "--api-admin-token hunter2-sixteen! --api-read-token hunter2-sixteen!"}, "is the same as api-admin-token"},
		{given{args: "--api-cert c"}, "--api-cert: needs api-key as well"},
		{given{args: "--nats http://u:hunter2@a.test"}, "--nats: not a NATS URL"},
		{given{args: "--nats nats://u:hunter2%@a.test"}, "--nats: not a NATS URL"},
		{given{args: "--nats nats://u:1/hunter2@a.test"}, "--nats: not a NATS URL"},
		{given{args: "--nats nats://hunter2,x@a.test"}, "--nats: not a NATS URL"},
		{given{args: "--nats a.test --nkey SU" + strings.Repeat("A", 56)}, "give the path of a file"},
		{given{args: "--nats a.test --js-domain a.b"}, "--js-domain: "},
		{given{args: "--inbox-prefix a.>"}, "--inbox-prefix: "},
		{given{env: "WASMARK_TLSFIRST=maybe", args: "--nats a.test"}, "WASMARK_TLSFIRST: "},
		{given{args: "--password hunter2"}, "--password: needs user as well"},
		{given{args: "--nats a.test --tlscert c"}, "--tlscert: needs tlskey as well"},
		{given{args: "--nats a.test --creds c --nkey k"}, "--creds: cannot be used with nkey (from --nkey)"},
		{given{args: "--creds c"}, "--creds: the embedded broker has no use for this"},
		{given{env: "NATS_CONTEXT=gone"}, `NATS_CONTEXT: there is no context "gone"`},
		{given{args: "--context work", context: `{"password":"hunter2"`}, "is not a JSON object"},
		{given{args: "--context work", context: `{}`}, "names no server"},
		{given{args: "--context work", context: `{"url":"a.test","socks_proxy":"p.test"}`}, "socks_proxy is not supported"},
		{given{args: "--context work", context: `{"url":"a.test","inbox_prefix":"*"}`}, `context "work": inbox-prefix: `},
	} {
		t.Run(c.want, func(t *testing.T) {
			_, err := c.load(t)
			if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%+v: got %v", c.given, err)
			}
		})
	}
}

func TestLimits(t *testing.T) {
	x := func(n int) string { return strings.Repeat("x", n) }
	for name, past := range map[string]func(int) given{
		"file":     func(n int) given { return given{file: "#" + x(limit.SettingsBytes-1+n)} },
		"prefix":   func(n int) given { return given{args: "--prefix " + x(limit.PrefixBytes+n)} },
		"name":     func(n int) given { return given{args: "--name " + x(limit.SettingNameBytes+n)} },
		"subject":  func(n int) given { return given{args: "--inbox-prefix " + x(limit.SettingNameBytes+n)} },
		"replicas": func(n int) given { return given{args: fmt.Sprint("--replicas ", 5+n)} },
		"lease": func(n int) given {
			return given{args: fmt.Sprint("--lease ", limit.MinLease-time.Duration(n)*time.Millisecond)}
		},
		"interval": func(n int) given {
			return given{args: fmt.Sprint("--sync ", limit.MinInterval-time.Duration(n)*time.Millisecond)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			past(0).mustLoad(t)
			if _, err := past(1).load(t); err == nil {
				t.Error("one past the limit was accepted")
			}
		})
	}
}

func TestSecretsDoNotPrint(t *testing.T) {
	for _, format := range []string{"text", "json"} {
		loaded := given{args: "--nats nats://u:hunter2@a.test:1,tls://hunter2@b.test --log-format " + format +
			" --user u --password hunter2 --token hunter2 --jwt hunter2 --seed hunter2 --listen :8470 --api-admin-token hunter2-sixteen! " +
			"--api-read-token hunter2-sixteen?"}.mustLoad(t)
		var out bytes.Buffer
		loaded.Logger(&out).Debug("below the level")
		loaded.Logger(&out).Info("settings", "all", loaded, "url", loaded.NATS.URL, "password", loaded.NATS.Password)
		if json.Valid(out.Bytes()) != (format == "json") || strings.Contains(out.String(), "below") {
			t.Errorf("%s log: %s", format, &out)
		}
		fmt.Fprintf(&out, "%v %+v %#v %q", loaded, loaded, loaded, loaded.NATS.Token)
		if strings.Contains(out.String(), "hunter2") || !strings.Contains(out.String(), "nats://a.test:1,tls://b.test") {
			t.Errorf("printed %s", &out)
		}
	}
}

func TestACommandKeepsItsOwnFlags(t *testing.T) {
	want := given{env: "WASMARK_NAME=host"}.mustLoad(t)
	fs := pflag.NewFlagSet("", pflag.ContinueOnError)
	AddConnectionFlags(fs)
	fs.String("name", "", "a plugin's name")
	if err := fs.Parse([]string{"--name", "plugin"}); err != nil {
		t.Fatal(err)
	}
	if got, err := Load(fs); err != nil || !cmp.Equal(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestEveryKeyIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, k := range keys {
		_, row, _ := strings.Cut(string(page), "\n| `"+k.name+"` |")
		row, _, _ = strings.Cut(row, "\n")
		if row == "" || !strings.Contains(row, k.initial) || !strings.Contains(row, k.natsEnv) {
			t.Errorf("docs/settings.md needs a row for %s, with its default and variable", k.name)
		}
	}
}

func TestExampleFiles(t *testing.T) {
	for path, embedded := range map[string]bool{"host.yaml": true, "cluster/host.yaml": false} {
		text, err := os.ReadFile("../../../configs/" + path)
		if err != nil {
			t.Fatal(err)
		}
		t.Run(path, func(t *testing.T) {
			if got := (given{file: string(text)}).mustLoad(t); got.Embedded() != embedded {
				t.Errorf("embedded is %v", got.Embedded())
			}
		})
	}
}
