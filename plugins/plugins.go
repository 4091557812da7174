// Package plugins holds the built-in plugins as Wasm modules. Their sources,
// and examples of other plugins, are in the folders below.
package plugins

import _ "embed" // for go:embed

//go:generate go run ./internal/build

//go:embed stats.wasm
var stats []byte

// Builtin returns the module that a pipeline refers to as builtin:name. The
// caller must not change it.
func Builtin(name string) ([]byte, bool) {
	if name != "stats" {
		return nil, false
	}
	return stats, true
}
