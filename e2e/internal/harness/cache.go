package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/gofrs/flock"
)

// cached returns a folder in the user's cache, which build fills at the first call on this machine.
// The name must say all that decides the contents, such as a version or a commit.
// Several test binaries may call it at once: one builds while the others wait.
func cached(t T, name string, build func(dir string) error) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = scratch
	}
	dir := filepath.Join(cache, "wasmark-tests", name)
	Must(t, "make the cache folder", os.MkdirAll(filepath.Dir(dir), 0o700))
	lock := flock.New(dir + ".lock")
	Must(t, "lock "+dir, lock.Lock())
	defer lock.Close()
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		Must(t, "look for "+name, err)
		return dir
	}

	// A build that is interrupted must not leave a folder that looks complete.
	unfinished := dir + ".unfinished"
	Must(t, "remove an interrupted build", os.RemoveAll(unfinished))
	Must(t, "make a folder for "+name, os.Mkdir(unfinished, 0o700))
	Must(t, "build "+name, build(unfinished))
	Must(t, "keep "+name, os.Rename(unfinished, dir))
	return dir
}

// runTool runs a program such as go or git in dir, with extra NAME=value variables. Its error includes the output.
func runTool(dir string, env []string, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

// natsServerOfVersion is the path of a released nats-server, such as v2.10.27.
func natsServerOfVersion(t T, version string) string {
	t.Helper()
	dir := cached(t, "nats-server-"+version, func(dir string) error {
		// With -trimpath it shares the compiled standard library with the Makefile's builds.
		return runTool(dir, []string{"GOBIN=" + dir, "GOFLAGS=-trimpath"}, "go", "install", "github.com/nats-io/nats-server/v2@"+version)
	})
	return filepath.Join(dir, "nats-server"+ExeSuffix)
}
