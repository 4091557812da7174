// Package internal_test holds the rules on what may import what.
package internal_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
)

const module = "github.com/wasmark/wasmark/"

// layers lists the folders of host/internal from the bottom up. A package may
// import those of its own folder and of the folders before it.
var layers = []string{"core", "retry", "wakeup", "settings", "wasm", "nats", "stored", "run", "control", "lineage", "tools", "ui"}

// pure packages do no I/O and read no clock, so results depend on the input alone.
var pure = []string{"core", "wasm/bytecode", "wasm/optimise", "wasm/rewrite", "lineage/graph"}

// adapters are the only importers of an outside system's libraries.
var adapters = map[string]string{
	"github.com/tetratelabs/wazero":      "wasm/sandbox",
	"github.com/cockroachdb":             "run/statedisk",
	"github.com/nats-io":                 "nats",
	"github.com/synadia-io":              "nats",
	"go.opentelemetry.io/otel/sdk":       "ui/telemetry",
	"go.opentelemetry.io/otel/exporters": "ui/telemetry",
}

var clockReaders = []string{"Now", "Since", "Until", "After", "AfterFunc", "Sleep", "Tick", "NewTimer", "NewTicker"}

func TestLayout(t *testing.T) {
	for _, breach := range breaches(t, os.DirFS("../..")) {
		t.Error(breach)
	}
}

func TestLayoutRulesCatchTheirBreach(t *testing.T) {
	const internal = module + "host/internal/"
	for _, c := range []struct{ file, source, want string }{
		{"host/internal/core/window/a.go", `import "` + internal + `nats/store"`, "nats is a higher layer than core"},
		{"host/internal/run/runner/a.go", `import "` + internal + `control/cluster"`, "control is a higher layer than run"},
		{"host/internal/novel/a.go", ``, "add novel to the layers"},
		{"host/internal/ui/cli/a.go", `import "github.com/nats-io/nats.go"`, "only nats"},
		{"host/internal/wasm/rewrite/a.go", `import "github.com/tetratelabs/wazero/api"`, "only wasm/sandbox"},
		{"host/internal/ui/cli/a.go", `import "` + internal + `wasm/rewrite/wasmtest"`, "only tests"},
		{"host/internal/core/engine/a.go", `import "net/http"`, "is pure"},
		{"host/internal/core/engine/a.go", `import clock "time"; var now = clock.Now`, "time.Now"},
		{"sdk/a_test.go", `import "` + module + `host"`, "guest"},
		{"plugins/stats/a.go", `import "` + module + `host"`, "guest"},
		{"abi/a.go", `import "golang.org/x/sys/unix"`, "standard library"},
	} {
		got := breaches(t, fstest.MapFS{c.file: {Data: []byte("package a; " + c.source)}})
		if len(got) != 1 || !strings.Contains(got[0], c.want) {
			t.Errorf("%s with %s: got %q, want %q", c.file, c.source, got, c.want)
		}
	}
}

// breaches parses the files, rather than loading packages, to see those of every platform.
func breaches(t *testing.T, tree fs.FS) (found []string) {
	t.Helper()
	err := fs.WalkDir(tree, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if d.IsDir() && (d.Name() == "testdata" || d.Name()[0] == '.') {
			return fs.SkipDir
		}
		if path.Ext(name) != ".go" {
			return nil
		}
		source, err := fs.ReadFile(tree, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, breach := range fileBreaches(name, file) {
			found = append(found, name+": "+breach)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func fileBreaches(name string, file *ast.File) (found []string) {
	own := internalPackage(path.Dir(name))
	if own != "" && !slices.Contains(layers, layerOf(own)) {
		return []string{fmt.Sprintf("add %s to the layers in layout_test.go", layerOf(own))}
	}
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		if rule := brokenRule(name, imported); rule != "" {
			found = append(found, fmt.Sprintf("imports %s, but %s", imported, rule))
		}
		if imported == "time" && isPure(own) && !isTestCode(name) {
			for _, call := range clockUses(file, spec) {
				found = append(found, fmt.Sprintf("uses time.%s, but %s is pure", call, own))
			}
		}
	}
	return found
}

func brokenRule(name, imported string) string {
	if (under(name, "sdk") || under(name, "plugins")) && under(imported, module+"host") {
		return "guest code never imports the host"
	}
	if isTestCode(name) {
		return ""
	}
	if first, _, _ := strings.Cut(imported, "/"); under(name, "abi") && strings.Contains(first, ".") && !under(imported, module+"abi") {
		return "abi uses only the standard library"
	}
	local, isLocal := strings.CutPrefix(imported, module)
	if isLocal && isTestCode(local+"/any.go") {
		return "only tests may"
	}
	own, other := internalPackage(path.Dir(name)), internalPackage(local)
	for library, adapter := range adapters {
		if under(imported, library) && !under(own, adapter) && !under(name, "configs") { // an example there is a program of its own
			return "only " + adapter + " may"
		}
	}
	if isPure(own) && (under(imported, "os") || under(imported, "net") || imported == "syscall") {
		return own + " is pure"
	}
	if own != "" && slices.Index(layers, layerOf(other)) > slices.Index(layers, layerOf(own)) {
		return layerOf(other) + " is a higher layer than " + layerOf(own)
	}
	return ""
}

func clockUses(file *ast.File, timeImport *ast.ImportSpec) (calls []string) {
	local := "time"
	if timeImport.Name != nil {
		local = timeImport.Name.Name
	}
	for node := range ast.Preorder(file) {
		if s, ok := node.(*ast.SelectorExpr); ok && slices.Contains(clockReaders, s.Sel.Name) {
			if x, ok := s.X.(*ast.Ident); ok && x.Name == local {
				calls = append(calls, s.Sel.Name)
			}
		}
	}
	return calls
}

// isTestCode also covers packages that support tests, which are named like httptest.
func isTestCode(name string) bool {
	return strings.HasSuffix(name, "_test.go") || strings.HasSuffix(path.Dir(name), "test") && path.Base(path.Dir(name)) != "pipetest" || under(name, "e2e")
}

// internalPackage returns the path of dir within host/internal, or "".
func internalPackage(dir string) string {
	if rest, ok := strings.CutPrefix(dir, "host/internal/"); ok {
		return rest
	}
	return ""
}

func layerOf(pkg string) string {
	layer, _, _ := strings.Cut(pkg, "/")
	return layer
}

func isPure(pkg string) bool {
	return slices.ContainsFunc(pure, func(dir string) bool { return under(pkg, dir) })
}

func under(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }
