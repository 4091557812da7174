package main

import (
	"os"
	"os/exec"
	"path/filepath"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// measureRust replays the tumbling workload on a plugin that is written with the Rust SDK.
func measureRust(b *bench) {
	const target, work = "wasm32-unknown-unknown", "`replay`, tumbling, Rust plugin"
	var speed figure
	in, built := b.input(tumbling), b.TempDir()
	cargo := exec.CommandContext(b.Context(), "cargo", "build", "--quiet", "--locked", "--release", "--target", target, "--target-dir",
		built)
	cargo.Dir, cargo.Stderr = filepath.Join(harness.Root(b), "e2e", "bench", "testdata", "rust"), os.Stderr
	if cargo.Err != nil {
		b.Logf("the Rust plugin needs cargo, with the target %s; going on without it", target)
	} else {
		harness.Must(b, "build the Rust plugin", cargo.Run())
		plugin := module(filepath.Join(built, target, "release", "sum.wasm"))
		if b.against != "" {
			b.compareReplay(work, in, plugin, plugin)
			return
		}
		speed, _ = b.replayFile(in, harness.File(b, "pipeline.yaml", in.pipelineOn(plugin)))
	}
	flinkSpeed, _ := b.flink(in)
	b.add(work, speed, "warm Flink", flinkSpeed)
}
