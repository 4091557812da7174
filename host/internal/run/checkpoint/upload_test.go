package checkpoint

import (
	"crypto/rand"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/settings"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// The checkpoint has three chunks, and the server's limit falls within the last.
func TestACheckpointThatEndsBeyondTheServersLimitIsRemoved(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: -1, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), JetStreamMaxStore: 1200 << 10,
	})
	must(err)
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	s.Start()
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	external := settings.Settings{NATS: settings.Connection{URL: settings.URLs(s.ClientURL())}}
	conn, err := natsclient.Open(t.Context(), external, slog.New(slog.DiscardHandler))
	must(err)
	t.Cleanup(conn.Close)
	must(conn.Create(t.Context(), jetstream.Config{Name: "S", Subjects: []string{jetstream.Private("S", ">")}, PerSubject: 1}))
	store := Store{Table: store.Table{Broker: conn, Stream: "S"}, Objects: store.Objects{Broker: conn, Stream: "S"}}
	h, err := store.Acquire(t.Context(), "p", "h", "", &retry.Retrier{})
	must(err)

	c := &stored.Checkpoint{Engine: make([]byte, 1400<<10)}
	rand.Read(c.Engine)
	if _, err := h.Upload(t.Context(), c); !errors.Is(err, ErrNoRoom) {
		t.Fatalf("the upload gives %v", err)
	}
	_, err = store.Table.Swap(t.Context(), stored.StatePrefix+"other", 0, stored.State{})
	must(err)
}
