//go:build !wasm

package abi

import (
	"embed"
	_ "unsafe" // for go:linkname
)

//go:embed *.go
var files embed.FS //nolint:unused // source returns it

// source returns the files of this package, which `wasmark plugin init` copies into a new project.
// The host calls it through go:linkname, so that it is not a part of the public API.
//
//go:linkname source
func source() embed.FS { return files } //nolint:unused // the host calls it
