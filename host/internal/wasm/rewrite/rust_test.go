package rewrite

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
)

func buildRust(t *testing.T, source string, flags ...string) []byte {
	t.Helper()
	const target = "--target=wasm32-unknown-unknown"
	folder, _ := exec.Command("rustc", target, "--print=target-libdir").Output()
	if _, err := os.Stat(strings.TrimSpace(string(folder))); err != nil && os.Getenv("CI") == "" {
		t.Skip("this test needs rustc on the PATH, with the target wasm32-unknown-unknown")
	}
	text, err := os.ReadFile(source) // here, so that go test's cache knows of it
	if err != nil {
		t.Fatal(err)
	}
	module := filepath.Join(t.TempDir(), "guest.wasm")
	cmd := exec.Command("rustc", append(flags, target, "--edition=2024", "--crate-type=cdylib", "-Cstrip=symbols", "-o", module, "-")...)
	cmd.Stdin = bytes.NewReader(text)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("rustc: %v\n%s", err, out)
	}
	wasm, err := os.ReadFile(module)
	if err != nil {
		t.Fatal(err)
	}
	return wasm
}

func TestRustComputesTheSame(t *testing.T) {
	for _, level := range []string{"0", "3"} {
		wasm := buildRust(t, "testdata/rust/guest.rs", "-Copt-level="+level, "-Ctarget-feature=+simd128")
		scalar := wazero.NewRuntimeWithConfig(t.Context(),
			wazero.NewRuntimeConfigInterpreter().WithCoreFeatures(api.CoreFeaturesV2&^api.CoreFeatureSIMD))
		if _, err := scalar.CompileModule(t.Context(), wasm); err == nil || !strings.Contains(err.Error(), "simd") {
			t.Fatalf("level %s: the module should need SIMD, and without it gives %v", level, err)
		}
		before := start(t, wazero.NewRuntimeConfigInterpreter(), wasm)
		after := start(t, wazero.NewRuntimeConfig(), mustRewrite(t, wasm, true))
		after.slice = 100 // so that it leaves for fuel while vectors are live
		for _, name := range []string{"vectors", "library", "machine"} {
			for _, n := range []uint64{0, 1, 100, 3} {
				want, wantErr := before.call(name, n)
				got, err := after.call(name, n)
				if traps := name == "machine" && n == 3; !slices.Equal(got, want) || (err != nil) != traps || (wantErr != nil) != traps {
					t.Errorf("level %s, %s(%d): got %v, %v; want %v, %v", level, name, n, got, err, want, wantErr)
				}
			}
		}
		want, _ := before.Memory().Read(0, before.Memory().Size())
		if got, _ := after.Memory().Read(0, after.Memory().Size()); !bytes.Equal(got, want) || after.burnt == 0 {
			t.Errorf("level %s: the memories differ, or %d fuel is none", level, after.burnt)
		}
	}
}
