package harness

import (
	"path"
	"path/filepath"
	"sync"
)

var goPlugins sync.Map

// GoPlugin builds a package of the checkout as a plugin, once, and returns the module's path.
func GoPlugin(t T, pkg string) string {
	t.Helper()
	checkout, module := Root(t), filepath.Join(scratch, path.Base(pkg)+".wasm")
	build, _ := goPlugins.LoadOrStore(pkg, sync.OnceValue(func() error { return buildGoPlugin(checkout, pkg, module) }))
	Must(t, "build "+pkg, build.(func() error)())
	return module
}

func buildGoPlugin(checkout, pkg, module string) error {
	return runTool(checkout, []string{"GOOS=wasip1", "GOARCH=wasm", "GOFLAGS="},
		"go", "build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-o", module, pkg)
}
