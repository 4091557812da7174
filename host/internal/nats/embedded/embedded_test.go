package embedded

import (
	"log/slog"
	"testing"
	"time"
)

func TestSync(t *testing.T) {
	for _, sync := range []time.Duration{0, time.Second} {
		e, err := Start(Options{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Sync: sync}, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		if c := e.server.Load().JetStreamConfig(); c.SyncAlways != (sync == 0) || sync != 0 && c.SyncInterval != sync {
			t.Errorf("sync %s gave %+v", sync, c)
		}
		e.Close()
	}
}
