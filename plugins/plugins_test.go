package plugins

import (
	"bytes"
	"os"
	"os/exec"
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
	var own []string
	for path := range strings.FieldsSeq(string(out)) {
		if _, dir, ok := strings.Cut(path, "/wasmark/"); ok {
			own = append(own, dir)
		} else if first, _, _ := strings.Cut(path, "/"); path == "fmt" || path == "encoding/json" || strings.Contains(first, ".") {
			t.Errorf("stats imports %s", path)
		}
	}
	if slices.Sort(own); !slices.Equal(own, stamp.Packages) {
		t.Errorf("stats is made of %v, but the stamp covers %v", own, stamp.Packages)
	}
}
