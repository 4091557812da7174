package main

import (
	"os"
	"os/exec"
	"path/filepath"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// measureRust replays the tumbling workload on a plugin that is written with the Rust SDK.
func measureRust(b *bench) {
	const work = "`replay`, tumbling, Rust plugin"
	var speed figure
	in := b.input(tumbling)
	if plugin := b.rustPlugin("sum.wasm"); plugin != "" {
		if b.against != "" {
			b.compareReplay(work, in, plugin, plugin)
			return
		}
		speed, _ = b.replayFile(in, harness.File(b, "pipeline.yaml", in.pipelineOn(plugin)))
	}
	flinkSpeed, _ := b.flink(in)
	b.add(work, speed, "warm Flink", flinkSpeed)
}

// rustPlugin builds a module of testdata/rust, and returns it as a value for the key `plugin`. Without cargo it returns "".
func (b *bench) rustPlugin(file string, flags ...string) string {
	const target = "wasm32-unknown-unknown"
	built := b.TempDir()
	cargo := exec.CommandContext(b.Context(), "cargo",
		append([]string{"build", "--quiet", "--locked", "--release", "--target", target, "--target-dir", built}, flags...)...)
	cargo.Dir, cargo.Stderr = b.path("testdata", "rust"), os.Stderr
	if cargo.Err != nil {
		b.Logf("the Rust plugin needs cargo, with the target %s; going on without it", target)
		return ""
	}
	harness.Must(b, "build the Rust plugin", cargo.Run())
	return module(filepath.Join(built, target, "release", file))
}
