package harness

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"sync"
)

var goPlugins sync.Map

// GoPlugin builds a package of the checkout as a plugin, once, and returns the module's path.
func GoPlugin(t T, pkg string) string {
	t.Helper()
	module := filepath.Join(scratch, path.Base(pkg)+".wasm")
	build, _ := goPlugins.LoadOrStore(pkg, sync.OnceValues(func() ([]byte, error) {
		cmd := exec.Command("go", "build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-o", module, pkg)
		cmd.Dir, cmd.Env = Root(t), append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "GOFLAGS=")
		return cmd.CombinedOutput()
	}))
	out, err := build.(func() ([]byte, error))()
	Must(t, "build "+pkg+": "+string(out), err)
	return module
}
