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

// pure packages do no I/O and read no clock, so results depend on the input alone.
var pure = []string{"limit", "watermark", "window", "spec", "lineage", "meter", "engine"}

// order lists the packages of host/internal. Each may import those before it.
var order = slices.Concat(pure, []string{
	"stream", "intake", "commit", "checkpoint", "wire", "registry", "records",
	"runner", "fleet", "catalog", "offline",
	"settings", "sandbox", "broker", "telemetry",
	"tune", "pipetest", "doctor", "scaffold", "demo",
	"console", "api",
	"cli",
})

// loadPlugins may import sandbox, although it comes after them.
var loadPlugins = []string{"registry", "runner", "fleet", "offline"}

// adapters are the only importers of an outside system's libraries.
var adapters = map[string]string{
	"github.com/tetratelabs/wazero":      "sandbox",
	"github.com/nats-io":                 "broker",
	"github.com/synadia-io":              "broker",
	"go.opentelemetry.io/otel/sdk":       "telemetry",
	"go.opentelemetry.io/otel/exporters": "telemetry",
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
		{"host/internal/window/a.go", `import "` + internal + `engine"`, "comes after window"},
		{"host/internal/commit/a.go", `import "` + internal + `sandbox"`, "comes after commit"},
		{"host/internal/novel/a.go", ``, "add novel to the order"},
		{"host/internal/cli/a.go", `import "github.com/nats-io/nats.go"`, "only broker"},
		{"host/internal/meter/a.go", `import "github.com/tetratelabs/wazero/api"`, "only sandbox"},
		{"host/internal/cli/a.go", `import "` + internal + `meter/wasmtest"`, "only tests"},
		{"host/internal/engine/a.go", `import "net/http"`, "is pure"},
		{"host/internal/engine/a.go", `import clock "time"; var now = clock.Now`, "time.Now"},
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
	if own != "" && !slices.Contains(order, own) {
		return []string{fmt.Sprintf("add %s to the order in layout_test.go", own)}
	}
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		if rule := brokenRule(name, imported); rule != "" {
			found = append(found, fmt.Sprintf("imports %s, but %s", imported, rule))
		}
		if imported == "time" && slices.Contains(pure, own) && !isTestCode(name) {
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
		if under(imported, library) && own != adapter {
			return "only " + adapter + " may"
		}
	}
	if slices.Contains(pure, own) && (under(imported, "os") || under(imported, "net") || imported == "syscall") {
		return own + " is pure"
	}
	excepted := other == "sandbox" && slices.Contains(loadPlugins, own)
	if own != "" && slices.Index(order, other) > slices.Index(order, own) && !excepted {
		return "that comes after " + own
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

// internalPackage is the folder of host/internal that holds dir, or "".
func internalPackage(dir string) string {
	rest, ok := strings.CutPrefix(dir, "host/internal/")
	if !ok {
		return ""
	}
	name, _, _ := strings.Cut(rest, "/")
	return name
}

func under(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }
