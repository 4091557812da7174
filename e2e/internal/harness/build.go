package harness

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// scratch holds the binaries.
var scratch string

// Main wraps the whole of a program that uses the harness:
//
//	func TestMain(m *testing.M) { os.Exit(harness.Main(m.Run)) }
func Main(run func() int) int {
	var err error
	scratch, err = os.MkdirTemp("", "wasmark-e2e-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(scratch)
	return run()
}

var (
	root = sync.OnceValues(func() (string, error) {
		out, err := exec.Command("go", "env", "GOMOD").Output()
		return filepath.Dir(strings.TrimSpace(string(out))), err
	})
	wasmark    = builder("wasmark", "E2E_WASMARK", "./cmd/wasmark")
	natsServer = builder("nats-server", "E2E_NATS_SERVER", "github.com/nats-io/nats-server/v2")
)

// Root is the top folder of the checkout.
func Root(t T) string {
	t.Helper()
	dir, err := root()
	Must(t, "find the checkout", err)
	return dir
}

// SourceFiles lists the checkout's files, relative to Root, without hidden
// folders and what building and running leave behind.
func SourceFiles(t T) []string {
	t.Helper()
	var files []string
	Must(t, "list the checkout", fs.WalkDir(os.DirFS(Root(t)), ".", func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil || path == ".":
			return err
		case d.IsDir() && (d.Name()[0] == '.' || slices.Contains([]string{"bin", "target", "wasmark-data"}, d.Name())):
			return fs.SkipDir
		case d.Type().IsRegular():
			files = append(files, path)
		}
		return nil
	}))
	return files
}

// Binary is the path of wasmark, built once from the checkout. E2E_WASMARK can name another build,
// such as the one with the race detector that `make test-race-host` uses.
func Binary(t T) string {
	t.Helper()
	path := wasmark(t)
	warm.Do(func() {
		Finish(t, Command(t, path, "validate", filepath.Join(Root(t), "configs", "pipelines", "orders.yaml")))
	})
	return path
}

// warm has the built-in plugin compiled once, and not by each of the first processes at the same time.
var warm sync.Once

// compileCacheVariable names a folder for compiled plugins, which `make test` shares among the test binaries of one run.
const compileCacheVariable = "TEST_COMPILE_CACHE"

// compileCache is shared by the tests, since compiling takes longer than most of them. It is empty when a run begins,
// so that no run depends on an earlier one.
func compileCache() string {
	return cmp.Or(os.Getenv(compileCacheVariable), filepath.Join(scratch, "compiled"))
}

// builder builds a program at its first use, unless a variable gives the path of one to test instead.
func builder(name, variable, pkg string) func(T) string {
	var mu sync.Mutex
	var built string
	return func(t T) string {
		t.Helper()
		mu.Lock()
		defer mu.Unlock()
		if built != "" {
			return built
		}
		if scratch == "" {
			t.Fatalf("call harness.Main from TestMain")
		}
		// go test cannot see what the build reads, and would reuse a pass after
		// the sources changed. It does see the folders that we list.
		SourceFiles(t)
		built = os.Getenv(variable)
		if built != "" {
			return built
		}
		path := filepath.Join(scratch, name+ExeSuffix)
		Must(t, "build "+name, runTool(Root(t), nil, "go", "build", "-o", path, pkg))
		built = path
		return built
	}
}

// Command prepares a program to run apart from the user's settings and caches.
func Command(t T, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "NATS_") || strings.HasPrefix(v, "WASMARK_") || strings.HasPrefix(v, "OTEL_")
	})
	cmd.Env = append(cmd.Env, "XDG_CONFIG_HOME="+filepath.Join(scratch, "config"), "XDG_CACHE_HOME="+filepath.Join(scratch, "cache"))
	cmd.Env = append(cmd.Env, "WASMARK_CACHE_DIR="+compileCache())
	dieWithParent(cmd)
	return cmd
}

// Output is what a finished command left.
type Output struct {
	Stdout, Stderr string
	Code           int
}

// Run runs wasmark to its end.
func Run(t T, args ...string) Output {
	t.Helper()
	return Finish(t, Command(t, Binary(t), args...))
}

// longestCommand fails a test whose command waits for something that never comes. It allows for a build with empty caches.
const longestCommand = 3 * Timeout

// Finish runs cmd to its end. An exit code is a result, not a failure.
func Finish(t T, cmd *exec.Cmd) Output {
	t.Helper()
	if input, ok := cmd.Stdin.(*strings.Reader); ok {
		text, err := io.ReadAll(input)
		Must(t, "read the command's input", err)
		cmd.Stdin = strings.NewReader(withSuiteGuarantee(t, string(text)))
	}
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	Must(t, "start "+cmd.String(), cmd.Start())
	overdue := time.AfterFunc(longestCommand, func() { _ = cmd.Process.Kill() }) // it may have just ended
	err := cmd.Wait()
	if !overdue.Stop() {
		t.Fatalf("%s was still running after %s:\n%s%s", cmd, longestCommand, &stdout, &stderr)
	}
	if err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatalf("run %s: %v", cmd, err)
	}
	failOnDataRace(t, cmd.String(), stderr.String())
	return Output{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}
