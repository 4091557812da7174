// Package scaffold creates new plugin projects and builds them, for `wasmark plugin init` and `wasmark plugin build`.
package scaffold

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	_ "unsafe" // for go:linkname

	_ "github.com/wasmark/wasmark/sdk" // defines abiSource and sdkSource, with what it imports
)

//go:linkname abiSource github.com/wasmark/wasmark/abi.source
func abiSource() embed.FS

//go:linkname sdkSource github.com/wasmark/wasmark/sdk.source
func sdkSource() embed.FS

// templates holds the files of a working example. Write replaces exampleName in them with the project's name.
//
//go:embed project go rust
var templates embed.FS

const (
	exampleName = "visitors"
	sdkFolder   = "wasmark-sdk"
	sdkModule   = "github.com/wasmark/wasmark"
	goVersion   = "1.26.0"
)

// A Language is one that there is an SDK for.
type Language struct {
	Source string // the file to start with
	Test   string // the command that runs a project's unit tests

	folder string // of its templates
	addSDK func(project) error
}

// Languages maps each value of --lang to its language.
var Languages = map[string]Language{
	"go":   {"main.go", "go test", "go", addGoSDK},
	"rust": {"src/lib.rs", "cargo test", "rust", addRustSDK},
}

// project maps each file's slash-separated path to its text.
type project map[string]string

// add copies the wanted files under from into the folder to.
func (p project) add(files fs.FS, from, to string, wanted func(name string) bool) error {
	tree, err := fs.Sub(files, from)
	if err != nil {
		return err
	}
	return fs.WalkDir(tree, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() || !wanted(name) {
			return err
		}
		text, err := fs.ReadFile(tree, name)
		p[path.Join(to, name)] = string(text)
		return err
	})
}

func everything(string) bool { return true }

// addGoSDK copies the Go SDK into the project. It uses a replace directive, because with a vendor folder `go get` and `go mod
// tidy` would look for a published SDK.
func addGoSDK(p project) error {
	p["go.mod"] = fmt.Sprintf("module example.com/plugin\n\ngo %s\n\nrequire %s v0.0.0\n\nreplace %[2]s => ./%s\n",
		goVersion, sdkModule, sdkFolder)
	p[sdkFolder+"/go.mod"] = fmt.Sprintf("module %s\n\ngo %s\n", sdkModule, goVersion)
	p[".gitignore"] = "/plugin.wasm\n"
	library := func(name string) bool {
		return path.Ext(name) == ".go" && !strings.HasSuffix(name, "_test.go") && name != "source.go"
	}
	return errors.Join(p.add(abiSource(), ".", sdkFolder+"/abi", library), p.add(sdkSource(), ".", sdkFolder+"/sdk", library))
}

func addRustSDK(p project) error {
	p[".gitignore"] = "/plugin.wasm\n/target/\n"
	return p.add(sdkSource(), "rust", sdkFolder, everything)
}

// Write makes a project in dir. If one of its files is there already, it writes none.
func (l Language) Write(dir, name string) error {
	p := project{}
	if err := errors.Join(p.add(templates, "project", ".", everything), p.add(templates, l.folder, ".", everything)); err != nil {
		return fmt.Errorf("read the templates: %w", err)
	}
	fill := strings.NewReplacer(exampleName, name, "{source}", l.Source, "{test}", l.Test)
	for file, text := range p {
		p[file] = fill.Replace(text)
	}
	if err := l.addSDK(p); err != nil {
		return fmt.Errorf("read the SDK: %w", err)
	}
	files := slices.Sorted(maps.Keys(p))
	for _, file := range files {
		if _, err := os.Lstat(filepath.Join(dir, file)); err == nil {
			return fmt.Errorf("%s is there already, and nothing was written: choose a new or empty folder", filepath.Join(dir, file))
		}
	}
	for _, file := range files {
		target := filepath.Join(dir, file)
		err := os.MkdirAll(filepath.Dir(target), 0o777)
		if err == nil {
			err = os.WriteFile(target, []byte(p[file]), 0o666)
		}
		if err != nil {
			return fmt.Errorf("write the project: %w", err)
		}
	}
	return nil
}
