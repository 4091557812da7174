//go:build !wasm

package sdk

import (
	"embed"
	_ "unsafe" // for go:linkname
)

//go:embed *.go eventtime/*.go field/*.go raw/*.go sdktest/*.go rust/Cargo.toml rust/rustfmt.toml rust/src
var files embed.FS //nolint:unused // source returns it

// source returns the files of the SDKs, which `wasmark plugin init` copies into
// a new project. They must be embedded here, because go:embed reaches only the
// folders below a package. The host calls this through go:linkname, because an
// exported function would become a part of the SDK's public API.
//
//go:linkname source
func source() embed.FS { return files } //nolint:unused // the host calls it
