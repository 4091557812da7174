//go:build !wasm

package abi

import (
	"embed"
	_ "unsafe" // for go:linkname
)

//go:embed *.go
var files embed.FS //nolint:unused // source returns it

// source is reached as sdk's is, for the reason given there.
//
//go:linkname source
func source() embed.FS { return files } //nolint:unused // the host calls it
