//go:build !wasm

package sdk

import (
	"embed"
	_ "unsafe" // for go:linkname
)

//go:embed *.go eventtime/*.go field/*.go raw/*.go sdktest/*.go rust/Cargo.toml rust/rustfmt.toml rust/src
var files embed.FS //nolint:unused // source returns it

// source hands the SDKs to `wasmark plugin init`, which copies them into a new
// project. Only a package above these files can embed them, and no internal
// package is open to both this one and the host, so the host reaches this by
// linkname rather than through an export that would be promised for good.
//
//go:linkname source
func source() embed.FS { return files } //nolint:unused // the host calls it
