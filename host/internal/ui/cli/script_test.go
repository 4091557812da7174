package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/wasmark/wasmark/host/internal/wasm/rewrite/wasmtest"
)

// scratch lasts for all tests, so that each module is built and compiled once.
var scratch string

type withScratch struct{ *testing.M }

func (m withScratch) Run() int {
	var err error
	scratch, err = os.MkdirTemp("", "wasmark-cli")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	// The race detector would otherwise wait a second as each command ends.
	if err := errors.Join(os.Setenv("WASMARK_CACHE_DIR", wasmtest.CacheDir()), os.Setenv("GORACE", "atexit_sleep_ms=0")); err != nil {
		panic(err)
	}
	return m.M.Run()
}

func TestMain(m *testing.M) {
	testscript.Main(withScratch{m}, map[string]func(){"wasmark": func() { os.Exit(Main(os.Args[1:])) }})
}

const examples = "../../../../configs/pipelines"

// prepare builds the test plugin, and fills the compile cache before scripts race to do so.
var prepare = sync.OnceValue(func() error {
	build := exec.Command("go", "build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-o",
		filepath.Join(scratch, "repeat.wasm"), "./testdata/repeat")
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "GOFLAGS=")
	for _, cmd := range []*exec.Cmd{build, exec.Command("wasmark", "validate", examples)} {
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", cmd, err, out)
		}
	}
	return nil
})

func TestScripts(t *testing.T) {
	examples, err := filepath.Abs(examples)
	err = errors.Join(err, prepare())
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:           "testdata",
		UpdateScripts: os.Getenv("UPDATE_SCRIPTS") != "",
		Setup: func(env *testscript.Env) error {
			env.Setenv("WASMARK_CACHE_DIR", os.Getenv("WASMARK_CACHE_DIR"))
			env.Setenv("EXAMPLES", examples)
			env.Setenv("REPEAT", filepath.Join(scratch, "repeat.wasm"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"status": scriptStatus, "expand": scriptExpand},
	})
}

// scriptStatus is "status N COMMAND...", which runs a command that must exit with that status.
func scriptStatus(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

var repetition = regexp.MustCompile(`(?s)«(\d+) (.*?)»`)

// scriptExpand is "expand FILE". It replaces each «N TEXT» with N copies of TEXT, in which # is the copy's number.
func scriptExpand(ts *testscript.TestScript, _ bool, args []string) {
	text := repetition.ReplaceAllStringFunc(ts.ReadFile(args[0]), func(match string) string {
		parts := repetition.FindStringSubmatch(match)
		n, _ := strconv.Atoi(parts[1])
		if !strings.Contains(parts[2], "#") {
			return strings.Repeat(parts[2], n)
		}
		var copies strings.Builder
		for i := range n {
			copies.WriteString(strings.ReplaceAll(parts[2], "#", strconv.Itoa(i)))
		}
		return copies.String()
	})
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}
