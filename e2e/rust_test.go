package e2e

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// rustEnv returns what cargo needs to work offline and outside the tree. It ends a test that has no Rust for Wasm.
func rustEnv(t *testing.T) []string {
	t.Helper()
	libraries, _ := exec.Command("rustc", "--print", "target-libdir", "--target", "wasm32-unknown-unknown").Output()
	_, noTarget := os.Stat(strings.TrimSpace(string(libraries)))
	if _, noCargo := exec.LookPath("cargo"); noCargo != nil || noTarget != nil {
		end := t.Skip
		if os.Getenv("CI") != "" {
			end = t.Fatal
		}
		end("this test needs cargo on the PATH, with the target wasm32-unknown-unknown")
	}
	cache, err := os.UserCacheDir()
	harness.Must(t, "find the cache folder", err)
	return []string{"CARGO_NET_OFFLINE=true", "CARGO_TARGET_DIR=" + cmp.Or(os.Getenv("CARGO_TARGET_DIR"), filepath.Join(cache, "wasmark-ci", "cargo-target"))}
}

// tool runs a program other than wasmark, which must succeed.
func (o operator) tool(program string, args ...string) said {
	o.t.Helper()
	cmd := harness.Command(o.t, program, args...)
	cmd.Env, cmd.Dir = append(cmd.Env, o.env...), o.dir
	out := harness.Finish(o.t, cmd)
	if out.Code != 0 {
		o.t.Fatalf("%s: exit status %d\n%s%s", cmd, out.Code, out.Stdout, out.Stderr)
	}
	return said{o, out.Stdout + out.Stderr}
}

func TestRustUnitTests(t *testing.T) {
	t.Parallel()
	env := rustEnv(t)
	harness.SourceFiles(t) // so that a change to a crate is not answered from go test's cache
	for crate, test := range map[string]string{"sdk/rust": "conversation", "plugins/candles": "protobuf_gives_what_json_gives"} {
		o := operator{t: t, env: env, dir: filepath.Join(harness.Root(t), crate)}
		o.tool("cargo", "test", "--locked").has(test + " ... ok")
	}
}

func TestARustPanicRejectsOneRecordWithItsMessage(t *testing.T) {
	t.Parallel()
	o := operator{t: t, env: rustEnv(t), dir: t.TempDir()}
	o.does("plugin init --lang rust --name touchy")
	source := filepath.Join(o.dir, "src", "lib.rs")
	touchy := variant(t, source, "out.event(", `assert!(user.text()? != "cy", "no room for {}", user.json()); out.event(`)
	harness.Must(t, "change the plugin", os.Rename(touchy, source))
	o.does("plugin build")
	o.does("replay pipeline.yaml sample.ndjson --rejected rejected.ndjson").has(`"value":2`)
	rejected := said{o, readText(t, filepath.Join(o.dir, "rejected.ndjson"))}
	rejected.has(`"position":6`, `no room for \"cy\" (src`)
	if strings.Count(rejected.text, "\n") != 1 {
		t.Errorf("rejected:\n%s", rejected.text)
	}

	// With an empty sysroot, rustc is one that lacks the target.
	bare := o.with("RUSTFLAGS=--sysroot="+t.TempDir(), "CARGO_TARGET_DIR="+t.TempDir())
	bare.exits(1, "plugin build").has("rustup target add wasm32-unknown-unknown", "cannot build for Wasm")
}
