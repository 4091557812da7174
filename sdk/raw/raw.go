// Package raw is the layer under package sdk: a plugin as functions over the
// bytes of package abi. It links neither encoding/json nor fmt and converts
// nothing, so it gives the smallest and fastest modules. Start with package
// sdk, and come here when a profile says so.
package raw

import "github.com/wasmark/wasmark/abi"

// Plugin is a plugin whose checked config has type C.
//
// Every function after Configure answers one item, by appending the body of
// the reply to dst. An error fails that item alone. The item and its slices
// are valid only during the call.
type Plugin[C any] struct {
	Name      string
	Configure func(config *abi.Config) (*C, abi.Configured, error)

	// Extract appends any number of [abi.Output] frames. It finds the rows of tables through [Lookups].
	Extract func(c *C, dst []byte, record *abi.Record) ([]byte, error)
	// Add appends the group's new accumulator.
	Add func(c *C, dst []byte, group *abi.Group) ([]byte, error)
	// Merge appends the one accumulator that stands for them all. It may be nil.
	Merge func(c *C, dst []byte, merge *abi.Merge) ([]byte, error)
	// Finish appends a JSON value, or nothing for a window without a result.
	Finish func(c *C, dst []byte, window *abi.Window) ([]byte, error)
	// Migrate appends the accumulator as c lays it out. It may be nil.
	Migrate func(c *C, dst []byte, old *abi.Migration) ([]byte, error)
	// Diff appends a frame for each sentence on what Migrate would do to the open
	// windows. An error says why Migrate cannot keep them. It may be nil.
	Diff func(c *C, dst []byte, old *abi.Migration) ([]byte, error)
	// Hold decodes an accumulator, which the instance then keeps between calls. It may be nil.
	Hold func(c *C, accumulator []byte) (Held, error)
}

// Held is a decoded accumulator. It saves a large one from being decoded and encoded for every result.
//
// Its methods must give what the Plugin's Add and Finish would give for the same events, and fail wherever those
// would. They may also fail for any other reason, because the host then calls those instead. A Held must not
// refer to the slices that it was given.
type Held interface {
	// Add adds a list of [abi.Value] frames.
	Add(values []byte) error
	// Finish appends a JSON value, or nothing. It must leave the accumulator as it was. That of the window is empty.
	Finish(dst []byte, window *abi.Window) ([]byte, error)
	// Encode appends the accumulator.
	Encode(dst []byte) ([]byte, error)
}

// ConfigError is an error from Configure that says which value is wrong, so
// that the host can show its file, line and column.
type ConfigError struct {
	Pointer string // a JSON Pointer into the config, such as /aggregates/total
	Message string
}

func (e *ConfigError) Error() string { return e.Message }

// At returns the error with the place of the fault within its value, which is a string. It counts bytes from 1.
func (e *ConfigError) At(position int) error { return &PositionError{e, position} }

// PositionError is what [ConfigError.At] returns.
type PositionError struct {
	*ConfigError
	Position int
}

func (e *PositionError) Unwrap() error { return e.ConfigError }

// Instance does what a module's exports do: it answers a request with a list
// of replies, which is valid until the next call.
type Instance func(op abi.Op, handle uint32, request []byte) []byte

// Register makes p the plugin behind the module's exports. Call it from an
// init function, since a module's main never runs. Outside Wasm it does nothing.
func Register[C any](p Plugin[C]) {
	export(p.Instance())
}

// Instance returns a fresh instance of p that runs in this process.
func (p Plugin[C]) Instance() Instance {
	return (&instance[C]{plugin: p, configs: map[uint32]*C{}, held: map[uint32]heldByNumber{}}).call
}
