package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// goEnv keeps go offline, and on the build cache that the harness hides from it.
func goEnv(t *testing.T) []string {
	t.Helper()
	out, err := exec.Command("go", "env", "GOCACHE", "GOROOT").Output()
	harness.Must(t, "ask go for its folders", err)
	cache, root, _ := strings.Cut(strings.TrimSpace(string(out)), "\n")
	path := filepath.Join(root, "bin") + string(filepath.ListSeparator) + os.Getenv("PATH")
	return []string{"GOCACHE=" + cache, "PATH=" + path, "GOPROXY=off", "GOFLAGS=-buildvcs=false -trimpath"}
}

func TestFromInitToResultsOnJetStream(t *testing.T) {
	t.Parallel()
	for language, c := range map[string]struct {
		env          func(*testing.T) []string
		tool, passed string
	}{
		"go":   {goEnv, "go", "PASS"},
		"rust": {rustEnv, "cargo", "1 passed"},
	} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			env := c.env(t)
			host := harness.Serve(t)
			o := newOperator(t, host, "pages").with(env...)
			o.dir = t.TempDir()
			o.exits(2, "plugin init ¤ --lang zig").has("go or rust")
			o.exits(2, "plugin init", "my plugin").has("--name")
			o.does("plugin init ¤ --lang", language)

			o.dir = filepath.Join(o.dir, o.name)
			o.tool(c.tool, "test").has(c.passed)
			o.does("plugin build").has("plugin.wasm built")
			o.does("plugin inspect").has("¤", "cumulative and session")
			o.does("validate .")
			o.does("test").has("2 tests passed")
			o.does("plugin push").has("¤@0.1.0 pushed")
			o.does("plugin build")
			o.does("plugin push").has("unchanged")

			o.does("publish views -f sample.ndjson --create-stream VIEWS")
			o.does("apply --wait -f", variant(t, filepath.Join(o.dir, "pipeline.yaml"), "./plugin.wasm", "pages@0.1.0"))
			results := harness.Connect(t, host.NATS).Await("RESULTS", "results.pages.>", 2)
			for i, want := range [][]string{{`"key":"/"`, `"value":2}`}, {`"key":"/cart"`, `"value":1}`}} {
				said{o, results[i].Data}.has(want...)
			}
		})
	}
}

// exampleIn copies an example plugin's folder, and puts its module there.
func exampleIn(t *testing.T, name, module string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	harness.Must(t, "copy "+name, os.CopyFS(dir, os.DirFS(filepath.Join(harness.Root(t), "plugins", name))))
	harness.Must(t, "copy the module", os.WriteFile(filepath.Join(dir, "plugin.wasm"), []byte(readText(t, module)), 0o600))
	return dir
}

func TestSketchesExample(t *testing.T) {
	t.Parallel()
	o := operator{t: t, dir: exampleIn(t, "sketches", harness.GoPlugin(t, "./plugins/sketches"))}
	o.does("test").has("2 tests passed")
}

func TestCandlesExampleFeedsARanking(t *testing.T) {
	t.Parallel()
	env, module := rustEnv(t), filepath.Join(t.TempDir(), "candles.wasm")
	host := harness.Serve(t)
	o := newOperator(t, host, "").with(env...)
	o.does("plugin build -o", module, filepath.Join(harness.Root(t), "plugins", "candles"))
	o.dir = exampleIn(t, "candles", module)
	o.does("test").has("2 tests passed")

	client := harness.Connect(t, host.NATS)
	client.CreateStream(jetstream.StreamConfig{Name: "TRADES", Subjects: []string{"trades.>"}})
	o.does("apply --wait -f .")
	o.does("publish -f sample.ndjson")
	said{o, client.Await("RESULTS", "results.busiest", 1)[0].Data}.has(`"symbols":[{"key":"ACME","value.trades":4},{"key":"BOLT","value.trades":1}]`)
}
