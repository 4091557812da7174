package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

func TestInstalledBinaryNeedsNoCheckout(t *testing.T) {
	t.Parallel()
	root, checkout, bin := harness.Root(t), t.TempDir(), t.TempDir()
	for _, name := range harness.SourceFiles(t) {
		data, err := os.ReadFile(filepath.Join(root, name))
		harness.Must(t, "read the checkout", err)
		path := filepath.Join(checkout, name)
		harness.Must(t, "copy a folder", os.MkdirAll(filepath.Dir(path), 0o700))
		harness.Must(t, "copy a file", os.WriteFile(path, data, 0o600))
	}
	install := exec.Command("go", "install", "./cmd/wasmark")
	install.Dir, install.Env = checkout, append(os.Environ(), "GOBIN="+bin)
	if out := harness.Finish(t, install); out.Code != 0 {
		t.Fatalf("go install: %s", out.Stderr)
	}
	harness.Must(t, "delete the checkout", os.RemoveAll(checkout))

	pipeline := harness.File(t, "sum.yaml", `
name: sum
plugin:
  ref: builtin:stats
  config: {time: at, aggregates: {total: sum(n)}}
window: {type: tumbling, size: 1m}
`)
	events := harness.File(t, "events.ndjson", `{"at":"2026-03-01T10:00:01Z","n":40}
{"at":"2026-03-01T10:00:02Z","n":2}
`)
	replay := harness.Command(t, filepath.Join(bin, "wasmark"+harness.ExeSuffix), "replay", pipeline, events)
	// No Go toolchain to fall back on, and no module compiled by another test.
	replay.Dir, replay.Env = bin, append(replay.Env, "PATH=", "XDG_CACHE_HOME="+t.TempDir())
	out := harness.Finish(t, replay)
	if out.Code != 0 || strings.Count(out.Stdout, "\n") != 1 || !strings.Contains(out.Stdout, `"value":{"total":42}`) {
		t.Errorf("replay gave %+v", out)
	}
}
