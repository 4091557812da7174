package scaffold

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const rustTarget = "wasm32-unknown-unknown"

// Build compiles the project in dir, and returns its module. The compiler's messages go to log.
func Build(ctx context.Context, dir string, log io.Writer) ([]byte, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("read the project: %w", err)
	}
	b := build{ctx, dir, log}
	switch {
	case slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "Cargo.toml" }):
		return b.rust()
	case slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return filepath.Ext(e.Name()) == ".go" }):
		return b.golang()
	}
	return nil, fmt.Errorf("the folder %q has no Cargo.toml and no .go file: "+
		"go to a plugin's project, or start one with `wasmark plugin init`", dir)
}

type build struct {
	ctx context.Context
	dir string
	log io.Writer
}

func (b build) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(b.ctx, program, args...)
	cmd.Dir, cmd.Stderr = b.dir, b.log
	return cmd
}

// golang builds a Go project. It leaves out paths, symbols and version control data, so that the same source gives the same bytes
// and can be pushed again under the same version.
func (b build) golang() ([]byte, error) {
	scratch, err := os.MkdirTemp("", "wasmark-build")
	if err != nil {
		return nil, fmt.Errorf("make a build folder: %w", err)
	}
	defer os.RemoveAll(scratch)
	built := filepath.Join(scratch, "plugin.wasm")
	cmd := b.command("go", "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-s -w -buildid=", "-o", built, ".")
	cmd.Env = append(cmd.Environ(), "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0")
	switch err := cmd.Run(); {
	case errors.Is(err, exec.ErrNotFound):
		return nil, fmt.Errorf("this is a Go project, and go is not on the PATH: install Go %s or later from https://go.dev/dl", goVersion)
	case err != nil:
		return nil, fmt.Errorf("go build: %w", err)
	}
	return os.ReadFile(built)
}

// rust builds a Rust project. It takes the module's path from cargo's output, because settings and workspaces can change that
// path.
func (b build) rust() ([]byte, error) {
	out, err := b.command("cargo", "build", "--release", "--lib", "--target",
		rustTarget, "--message-format=json-render-diagnostics").Output()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return nil, fmt.Errorf("this is a Rust project, and cargo is not on the PATH: "+
			"install Rust from https://rustup.rs, and run `rustup target add %s`", rustTarget)
	case err != nil && b.lacksRustTarget():
		return nil, fmt.Errorf("this Rust cannot build for Wasm: run `rustup target add %s`, or install the package rust-std-%[1]s",
			rustTarget)
	case err != nil:
		return nil, fmt.Errorf("cargo build: %w", err)
	}
	// Search from the end, because cargo lists the dependencies before the project itself.
	for _, line := range slices.Backward(strings.Split(string(out), "\n")) {
		var artifact struct{ Filenames []string }
		if json.Unmarshal([]byte(line), &artifact) != nil {
			continue
		}
		for _, name := range artifact.Filenames {
			if filepath.Ext(name) == ".wasm" {
				return os.ReadFile(name)
			}
		}
	}
	return nil, errors.New(`cargo built no .wasm file: in Cargo.toml, set crate-type = ["cdylib"] under [lib]`)
}

func (b build) lacksRustTarget() bool {
	flags := strings.Fields(os.Getenv("RUSTFLAGS")) // they may name another sysroot
	libraries, err := b.command("rustc", append(flags, "--print", "target-libdir", "--target", rustTarget)...).Output()
	if err != nil {
		return false
	}
	_, err = os.Stat(strings.TrimSpace(string(libraries)))
	return errors.Is(err, fs.ErrNotExist)
}
