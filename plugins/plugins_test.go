package plugins

import (
	"bytes"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/plugins/internal/stamp"
)

func TestStatsMatchesItsSource(t *testing.T) {
	section, err := stamp.Section(os.DirFS(".."))
	if err != nil {
		t.Fatal(err)
	}
	if module, ok := Builtin("stats"); !ok || !bytes.HasSuffix(module, section) {
		t.Error("stats.wasm was built from other source: run go generate ./plugins")
	}
	if _, ok := Builtin("other"); ok {
		t.Error("an unknown name has a module")
	}
}

func TestStatsLinksLittle(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "go", "list", "-deps", "./stats")
	cmd.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	for imported := range strings.FieldsSeq(string(out)) {
		_, dir, isOwn := strings.Cut(imported, "/wasmark/")
		first, _, _ := strings.Cut(imported, "/")
		covers := func(pattern string) bool {
			matches, _ := path.Match(pattern, dir)
			return matches
		}
		if isOwn && !slices.ContainsFunc(stamp.Packages, covers) {
			t.Errorf("stats is made of %s, which the stamp does not cover", dir)
		} else if !isOwn && (imported == "encoding/json" || imported == "regexp" || strings.Contains(first, ".")) {
			t.Errorf("stats imports %s", imported)
		}
	}
}
