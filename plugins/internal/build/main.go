// Build writes stats.wasm. Run it with go generate ./plugins.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/wasmark/wasmark/plugins/internal/stamp"
)

func main() {
	if err := build(); err != nil {
		log.Fatal(err)
	}
}

func build() error {
	section, err := stamp.Section(os.DirFS(".."))
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "wasmark-stats")
	if err != nil {
		return fmt.Errorf("make a build folder: %w", err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	built := filepath.Join(dir, "stats.wasm")

	cmd := exec.CommandContext(context.Background(), "go", "build", "-buildmode=c-shared",
		"-trimpath", "-buildvcs=false", "-ldflags=-s -w -buildid=", "-o", built, "./stats")
	cmd.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("compile stats: %w", err)
	}
	module, err := os.ReadFile(built)
	if err != nil {
		return fmt.Errorf("read the module: %w", err)
	}
	if err := os.WriteFile("stats.wasm", append(module, section...), 0o644); err != nil {
		return fmt.Errorf("write the module: %w", err)
	}
	return nil
}
