package scaffold

import (
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

const repository = "../../../.."

func read(t *testing.T, name ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(name...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheDocsShowTheExamples(t *testing.T) {
	example := read(t, "go/main.go")
	if lines := strings.Count(example, "\n"); lines >= 40 {
		t.Errorf("go/main.go has %d lines, and must have under 40", lines)
	}
	if readme := read(t, repository, "README.md"); strings.Contains(readme, "```go") && !strings.Contains(readme, example) {
		t.Error("README.md must show go/main.go as it is")
	}
	rust, _, _ := strings.Cut(read(t, "rust/src/lib.rs"), "\n#[cfg(test)]")
	if guide := read(t, repository, "docs/plugins.md"); !strings.Contains(guide, example) || !strings.Contains(guide, rust) {
		t.Error("docs/plugins.md must show go/main.go and rust/src/lib.rs as they are")
	}
	if !strings.Contains(read(t, repository, "go.mod"), "\ngo "+goVersion) {
		t.Errorf("projects ask for Go %s, and go.mod for another", goVersion)
	}
}

func TestAProjectHasEveryPackageOfTheSDK(t *testing.T) {
	dir := t.TempDir()
	if err := Languages["go"].Write(dir, "a"); err != nil {
		t.Fatal(err)
	}
	for _, top := range []string{"abi", "sdk"} {
		err := fs.WalkDir(os.DirFS(repository), top, func(name string, _ fs.DirEntry, err error) error {
			if path.Ext(name) == ".go" && name != top+"/source.go" {
				if _, absent := os.Stat(filepath.Join(dir, sdkFolder, name)); (absent != nil) != strings.HasSuffix(name, "_test.go") {
					t.Errorf("%s: only tests are to be left out, and looking for it gives %v", name, absent)
				}
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestWriteOverwritesNothing(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "sample.ndjson"), []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	err := Languages["rust"].Write(dir, "a")
	if left, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), "sample.ndjson is there already") || len(left) != 1 ||
		read(t, dir, "sample.ndjson") != "mine" {
		t.Errorf("got %v, and the folder holds %v", err, left)
	}
}

func TestBuildSaysWhatIsMissing(t *testing.T) {
	t.Setenv("PATH", "")
	for language, want := range map[string]string{"go": "go is not on the PATH", "rust": "cargo is not on the PATH", "": "plugin init"} {
		dir := t.TempDir()
		if l, ok := Languages[language]; ok {
			if err := l.Write(dir, "a"); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := Build(t.Context(), dir, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", language, err, want)
		}
	}
}
