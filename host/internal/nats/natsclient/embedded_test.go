package natsclient_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
)

func TestEmbeddedKeepsItsStreams(t *testing.T) {
	dir := "--data-dir=" + t.TempDir()
	c, log := mustOpen(t, dir)
	if _, err := c.JS.CreateStream(t.Context(), natsjs.StreamConfig{Name: "A"}); err != nil {
		t.Fatal(err)
	}
	if _, err := c.JS.Publish(t.Context(), "A", []byte("kept")); err != nil {
		t.Fatal(err)
	}
	mustRefuse(t, "another process is using the data folder", dir)
	c.Close()
	for line := range strings.Lines(log.String()) {
		if !strings.Contains(line, "level=DEBUG") {
			t.Errorf("a quiet run logged %s", line)
		}
	}
	log.await(t, "component=nats-server")

	c, _ = mustOpen(t, dir)
	stream, err := c.JS.Stream(t.Context(), "A")
	if err != nil {
		t.Fatal(err)
	}
	if m, err := stream.GetMsg(t.Context(), 1); err != nil || string(m.Data) != "kept" {
		t.Errorf("got %v, %v", m, err)
	}
}

func TestEmbeddedRefusals(t *testing.T) {
	busy := silentListener(t)
	mustRefuse(t, "with --nats-listen, or use a NATS server that is already there with --nats nats://"+busy, "--nats-listen="+busy)
	mustRefuse(t, "needs credentials", "--nats-listen=0.0.0.0:0")
	mustRefuse(t, "needs credentials", "--nats-listen=:0")
	mustRefuse(t, "not both", "--user=me", "--password=hunter2", "--token=hunter2")
	mustRefuse(t, "choose another with --data-dir", "--data-dir="+tempFile(t, ""))

	// The server itself fails on this one, which must not end the process.
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "jetstream"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for range 2 { // the first failure frees the folder
		mustRefuse(t, "Can't start JetStream", "--data-dir="+dir)
	}
}

func TestEmbeddedDemandsItsCredentials(t *testing.T) {
	for _, login := range [][]string{{"--user=me", "--password=hunter2"}, {"--token=hunter2"}} {
		c, log := mustOpen(t, login...)
		if strings.Contains(log.String(), "level=WARN") {
			t.Errorf("logged %s", log)
		}
		mustRefuse(t, "the server wants credentials", "--nats="+c.URL())

		s := loadSettings(t, append(login, "--nats-listen="+c.NC.ConnectedAddr())...)
		other, err := natsclient.Attach(t.Context(), s, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		other.Close()
	}
}
