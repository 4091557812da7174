// Package pluginstore keeps Wasm modules in JetStream, by digest and by name@version.
// Users know it as the plugin registry.
package pluginstore

import (
	"errors"

	"github.com/wasmark/wasmark/host/internal/nats/store"
)

// ErrNoPlugin says that the registry holds nothing under a name or a digest.
var ErrNoPlugin = errors.New("no such plugin")

// Store keeps the records of plugins in the control stream, and their bytes in the object stream.
type Store struct {
	Table   store.Table
	Objects store.Objects
}
