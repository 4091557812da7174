package natsclient_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/pflag"

	"github.com/wasmark/wasmark/e2e/testport"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
	"github.com/wasmark/wasmark/host/internal/settings"
)

const withJetStream = "jetstream {}\n"

// configuredServer runs a server on a free port from the text of a config file.
func configuredServer(t *testing.T, config string) *server.Server {
	t.Helper()
	return configuredServerOn(t, server.RANDOM_PORT, config)
}

func configuredServerOn(t *testing.T, port int, config string) *server.Server {
	t.Helper()
	opts, err := server.ProcessConfigFile(tempFile(t, config))
	if err != nil {
		t.Fatal(err)
	}
	opts.Host, opts.Port, opts.StoreDir, opts.NoSigs = "127.0.0.1", port, t.TempDir(), true
	s, err := server.NewServer(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	s.Start()
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	return s
}

func tempFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// loadSettings takes flags and NAME=value variables, and sees no others.
func loadSettings(t *testing.T, words ...string) settings.Settings {
	t.Helper()
	for _, v := range os.Environ() {
		if name, _, _ := strings.Cut(v, "="); strings.HasPrefix(name, "NATS_") || strings.HasPrefix(name, "WASMARK_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	args := []string{"--nats-listen=127.0.0.1:0", "--data-dir=" + t.TempDir()}
	for _, w := range words {
		if strings.HasPrefix(w, "--") {
			args = append(args, w)
		} else {
			name, value, _ := strings.Cut(w, "=")
			t.Setenv(name, value)
		}
	}
	fs := pflag.NewFlagSet("", pflag.ContinueOnError)
	settings.AddFlags(fs)
	if err := fs.Parse(args); err != nil {
		t.Fatal(err)
	}
	s, err := settings.Load(fs)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// A capturedLog is a log at debug level that a test can read while it grows.
type capturedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *capturedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *capturedLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *capturedLog) await(t *testing.T, text string) {
	t.Helper()
	pollUntil(t, "the log says "+text, func() bool { return strings.Contains(l.String(), text) })
}

func pollUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// openWith connects as serve does. Tests use the secret hunter2, which must
// reach neither the log nor the error.
func openWith(t *testing.T, words ...string) (*natsclient.Conn, *capturedLog, error) {
	t.Helper()
	log := &capturedLog{}
	c, err := natsclient.Open(t.Context(), loadSettings(t, words...),
		slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	t.Cleanup(func() {
		if err == nil {
			c.Close()
		}
		if said := fmt.Sprint(log, err); strings.Contains(said, "hunter2") {
			t.Errorf("a secret got out: %s", said)
		}
	})
	return c, log, err
}

func mustOpen(t *testing.T, words ...string) (*natsclient.Conn, *capturedLog) {
	t.Helper()
	c, log, err := openWith(t, words...)
	if err != nil {
		t.Fatal(err)
	}
	return c, log
}

func mustRefuse(t *testing.T, want string, words ...string) {
	t.Helper()
	if _, _, err := openWith(t, words...); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%v: got %v, want %q", words, err, want)
	}
}

func urlFlag(s *server.Server) string { return "--nats=" + s.ClientURL() }

func TestConnectWithPassword(t *testing.T) {
	s := configuredServer(t, withJetStream+"authorization {user: me, password: hunter2}")
	mustOpen(t, urlFlag(s), "--user=me", "--password=hunter2")
	mustOpen(t, "NATS_URL="+s.ClientURL(), "NATS_USER=me", "NATS_PASSWORD=hunter2")
	if c, _ := mustOpen(t, "--nats=nats://me:hunter2@"+s.Addr().String()); c.URL() != s.ClientURL() {
		t.Errorf("URL is %s", c.URL())
	}
	mustRefuse(t, "the server wants credentials", urlFlag(s))
	mustRefuse(t, "the server refused the credentials", "--nats=nats://you:hunter2@"+s.Addr().String())
}

func TestConnectWithToken(t *testing.T) {
	s := configuredServer(t, withJetStream+"authorization {token: hunter2}")
	mustOpen(t, urlFlag(s), "NATS_TOKEN=hunter2")
	mustOpen(t, urlFlag(s), "--user=hunter2")
	mustOpen(t, "--nats=nats://hunter2@"+s.Addr().String())
	mustRefuse(t, "the server refused the credentials", urlFlag(s), "--token=hunter22")
}

func TestConnectWithContext(t *testing.T) {
	s := configuredServer(t, "jetstream {domain: hub}\nauthorization {token: hunter2}")
	home := t.TempDir()
	saved, _ := json.Marshal(map[string]string{"url": s.ClientURL(), "token": "hunter2", "jetstream_domain": "hub"})
	if err := errors.Join(
		os.MkdirAll(filepath.Join(home, "nats", "context"), 0o700),
		os.WriteFile(filepath.Join(home, "nats", "context", "work.json"), saved, 0o600),
		os.WriteFile(filepath.Join(home, "nats", "context.txt"), []byte("work"), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	for word, external := range map[string]bool{"--context=work": true, "NATS_CONTEXT=work": true, urlFlag(s): true,
		"--name=plain": false} {
		c, _ := mustOpen(t, "XDG_CONFIG_HOME="+home, word)
		if (c.NC.ConnectedServerId() == s.ID()) != external || (c.APISubject("INFO") == "$JS.hub.API.INFO") != external {
			t.Errorf("%s: connected to %s, with requests to %s", word, c.URL(), c.APISubject("INFO"))
		}
	}
}

func TestAPISubject(t *testing.T) {
	s := configuredServer(t, "jetstream {domain: hub}")
	for word, want := range map[string]string{
		"--name=plain": "$JS.API.INFO", "--js-domain=hub": "$JS.hub.API.INFO", "--js-api-prefix=$JS.hub.API.": "$JS.hub.API.INFO",
	} {
		c, _ := mustOpen(t, urlFlag(s), word)
		if _, err := c.NC.Request(c.APISubject("INFO"), nil, time.Minute); err != nil || c.APISubject("INFO") != want {
			t.Errorf("%s: %s gave %v", word, c.APISubject("INFO"), err)
		}
	}
	mustRefuse(t, `nothing answers for "leaf"`, urlFlag(s), "--js-domain=leaf")
}

func TestConnectNamesTheCause(t *testing.T) {
	off := configuredServer(t, "")
	mustRefuse(t, "nats-server -js", urlFlag(off))

	account := configuredServer(t, withJetStream+"accounts {A {users: [{user: me, password: hunter2}]}}")
	mustRefuse(t, "this user's account", urlFlag(account), "--user=me", "--password=hunter2")

	address := off.Addr().String()
	off.Shutdown()
	mustRefuse(t, address+" (from NATS_URL): nats: no servers available for connection; the connection was refused",
		"NATS_URL=me:hunter2@"+address)

	mustRefuse(t, "no NATS server greeted us", "--nats="+silentListener(t), "--timeout=50ms")
}

func silentListener(t *testing.T) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l.Addr().String()
}

func TestConnectEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := natsclient.Attach(ctx, loadSettings(t, "--nats="+silentListener(t), "--timeout=1h"), slog.New(slog.DiscardHandler))
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestConnectGivesUpOnSilentJetStream(t *testing.T) {
	s := configuredServer(t, withJetStream)
	c, _ := mustOpen(t, urlFlag(s))
	if _, err := c.NC.SubscribeSync("mute.INFO"); err != nil || c.NC.Flush() != nil {
		t.Fatal(err)
	}
	// On a busy machine, the timeout can also end the connection's greeting.
	pollUntil(t, "an error advises to elect a leader", func() bool {
		_, _, err := openWith(t, urlFlag(s), "--js-api-prefix=mute", "--timeout=250ms")
		return err != nil && strings.Contains(err.Error(), "elect a leader")
	})
}

func TestReconnectsAndBuffersNothing(t *testing.T) {
	config := withJetStream + "authorization {token: hunter2}"
	port := int(netip.MustParseAddrPort(testport.Reserve(t)).Port())
	s := configuredServerOn(t, port, config)
	c, log := mustOpen(t, "--nats=hunter2@"+s.Addr().String())

	s.Shutdown()
	log.await(t, "disconnected from NATS")
	if err := c.NC.Publish("a", nil); !errors.Is(err, nats.ErrReconnectBufExceeded) {
		t.Errorf("a publish while disconnected gave %v", err)
	}

	// Left to itself, the client gives up after two refused logins.
	strict := configuredServerOn(t, port, "authorization {token: other}")
	pollUntil(t, "the client has tried four times", func() bool {
		v, err := strict.Varz(nil)
		return err == nil && v.TotalConnections > 3
	})
	strict.Shutdown()

	configuredServerOn(t, port, config)
	log.await(t, "reconnected to NATS")
	if _, err := c.JS.AccountInfo(t.Context()); err != nil {
		t.Error(err)
	}
	if n := strings.Count(log.String(), "authorization violation"); n != 1 {
		t.Errorf("the refusal was logged %d times:\n%s", n, log)
	}
}

func TestClosedReportsAFatalProtocolError(t *testing.T) {
	c, _ := mustOpen(t, urlFlag(configuredServer(t, withJetStream)))
	_ = c.NC.Publish(strings.Repeat("a", 8<<10), nil)
	select {
	case <-c.Closed():
	case <-time.After(time.Minute):
		t.Fatal("the connection never reported its end")
	}
}

func TestGuard(t *testing.T) {
	s := configuredServer(t, withJetStream+`authorization {users: [{user: me, password: hunter2, permissions: {
		publish: {deny: ["$JS.API.STREAM.CREATE.SECRET", "closed.>"]}, subscribe: ["mine.>", "open"]}}]}`)
	login := []string{urlFlag(s), "--user=me", "--password=hunter2", "--timeout=1m"}
	mustRefuse(t, `may not subscribe to "_INBOX.`, login...)
	c, log := mustOpen(t, append(login, "--inbox-prefix=mine")...)

	create := func(name string) error {
		return c.Guard(t.Context(), func(ctx context.Context) error {
			_, err := c.JS.CreateStream(ctx, natsjs.StreamConfig{Name: name})
			return err
		}, c.APISubject("STREAM.*."+name))
	}
	if err := create("OPEN"); err != nil {
		t.Error(err)
	}
	wantDenied(t, create("SECRET"), "$JS.API.STREAM.CREATE.SECRET", false)

	wantDenied(t, c.Guard(t.Context(), func(ctx context.Context) error {
		sub, err := c.NC.SubscribeSync(`closed."a"`)
		if err == nil {
			_, err = sub.NextMsgWithContext(ctx)
		}
		return err
	}, "closed.>"), `closed."a"`, true)

	// Another subject's denial is logged, and ends nothing.
	if err := c.Guard(t.Context(), func(ctx context.Context) error {
		err := c.NC.Publish("closed.b", nil)
		log.await(t, "closed.b")
		return errors.Join(err, ctx.Err())
	}, "open"); err != nil {
		t.Error(err)
	}
}

func wantDenied(t *testing.T, err error, subject string, subscribe bool) {
	t.Helper()
	if d, ok := errors.AsType[*natsclient.DeniedError](err); !ok || d.Subject != subject || d.Subscribe != subscribe {
		t.Errorf("got %v, want a denial of %s", err, subject)
	}
}
