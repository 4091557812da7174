package stored

import (
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/store"
)

// The formats of the plugin records that this release writes.
const (
	ModuleVersion = 1
	TagVersion    = 1
)

// The starts of the keys of plugin records.
const (
	ModulePrefix = "module."
	TagPrefix    = "plugin."
)

// Module points to a plugin's bytes. It is written after them, so it shows that they are stored whole.
type Module struct {
	Version int `json:"version"`
	store.Object
	Bytes  int       `json:"bytes,omitempty"`
	Stored time.Time `json:"stored,omitzero"`
}

// Tag ties name@version to a digest for good. A deleted tag stays, so that the version can never be used for other code.
type Tag struct {
	Version int       `json:"version"`
	Ref     string    `json:"ref"`
	Digest  string    `json:"digest"`
	Pushed  time.Time `json:"pushed"`
	Deleted bool      `json:"deleted,omitempty"`
}
