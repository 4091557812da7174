package loader

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLoad(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	wantFaults := func(path string, want ...string) {
		t.Helper()
		_, err := Load(nil, path)
		for _, text := range want {
			if err == nil || !strings.Contains(err.Error(), text) || strings.Count(err.Error(), "\n") != len(want)-1 {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
	named := func(name string) string {
		return "name: " + name + "\nplugin: {ref: builtin:stats}\nwindow: {type: tumbling, size: 10s}\n"
	}
	wantFaults(dir, "this folder has no pipeline files")
	wantFaults(filepath.Join(dir, "none.yaml"), "none.yaml: ")

	first := write("a.yaml", named("a")+"---\n"+named("b"))
	write("c.YML", named("c"))
	for _, name := range []string{"a.test.yaml", ".#a.yaml", "notes.txt"} {
		write(name, "not a pipeline")
	}
	files, err := Load(nil, dir, first)
	if err != nil || len(files) != 3 || files[1].Name != "b" || files[1].Path != first {
		t.Fatalf("got %v, %v", files, err)
	}
	write("d.yaml", named("b"))
	write("e.yaml", named("e")+"nme: x")
	wantFaults(dir, "e.yaml:4:1: unknown key", `d.yaml:1:7: the name "b" is already used at `+first+":5")
}
