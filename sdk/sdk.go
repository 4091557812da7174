// Package sdk makes a Wasmark plugin from a few typed functions.
// docs/plugins.md is the guide. Build a plugin with
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o plugin.wasm
//
// The host keeps all state and may drop an instance at any moment, so each
// function's answer must follow from its arguments alone.
package sdk

import (
	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/raw"
)

// Plugin has a config of type C, events that carry a V, and windows that each
// keep an A. That starts as its zero value, but that a map, or one in a struct
// field, is empty and not nil.
//
// The config is read by encoding/json, and unknown keys are refused. V and A
// are stored compactly, unexported fields included. They may be made of
// booleans, integers, floats, strings, arrays, slices, maps, structs and
// pointers. A type among them whose pointer has UnmarshalBinary, and
// AppendBinary or MarshalBinary, is stored by those methods.
//
// A pointer, map or slice that occurs twice is still shared after storing, so
// cycles are allowed. An accumulator is refused if two of its parts overlap in
// any other way, such as a pointer to an element of one of its slices.
type Plugin[C, V, A any] struct {
	Name string

	// Configure checks a config and fills in its defaults. It may be nil.
	Configure func(config *C, setup *Setup) error
	// Extract turns a record into any number of events. An error rejects the whole record.
	Extract func(config *C, record *Record, out *Emitter[V]) error
	// Add puts one event into a window.
	Add func(config *C, acc *A, event Event[V])
	// Merge puts a later accumulator into acc. Without it, the plugin serves
	// no sliding, cumulative or session windows.
	Merge func(config *C, acc, later *A)
	// Finish returns a window's result, for encoding/json, or nil for none.
	Finish func(config *C, acc *A, window Window) any
	// Migrate fills in acc from one that was stored under another fingerprint. It may be nil.
	Migrate func(config *C, acc *A, old *Old) error
	// Diff says, before a change is applied, what Migrate would do to the open windows.
	// An error says why Migrate cannot keep them, and the host then refuses the change.
	// The accumulator of old is empty. Diff may be nil.
	Diff func(config *C, old *Old) (sentences []string, err error)

	// Hold lets an instance keep a large accumulator decoded between calls, so that an early or a late
	// result does not cost more as the accumulator grows. Setting it promises that Finish never changes the
	// accumulator, and that storing the accumulator never fails and changes nothing that Add or Finish can see.
	Hold bool
}

// Register makes p the plugin behind the module's exports. Call it from an
// init function, since a module's main never runs. Outside Wasm it does nothing.
func Register[C, V, A any](p Plugin[C, V, A]) { raw.Register(p.toRaw()) }

// Instance returns a fresh instance of p that runs in this process, for package sdktest.
func (p Plugin[C, V, A]) Instance() raw.Instance { return p.toRaw().Instance() }

// Setup is what Configure learns and says besides the config.
type Setup struct {
	// Settings are facts about the pipeline.
	Settings abi.Setting
	// Summary is one sentence on what the plugin computes.
	Summary string
	// Fingerprint stands for whatever gives keys and accumulators their
	// meaning: open windows outlive a new config or version only if it stays
	// the same. It starts as a hash of the whole config. A change to the shape
	// of V or A, or to the name of a type in them that stores itself, is
	// noticed whatever it says.
	Fingerprint string
	// Fields names every field of the payload that the plugin reads, as a CSV
	// header would spell it. The host uses it to turn a CSV file into records.
	// If it is nil, the host takes any string in the config for a possible field.
	Fields map[string]abi.Use
	// GivesIDs says that Extract sets [Emitter.ID]. A pipeline with dedupe is refused without it.
	GivesIDs bool
	// Tables names the tables that Extract looks in, so that a pipeline which lacks one is refused before it runs.
	Tables []string

	warnings []byte // a list of abi.Warning frames
}

// Warn reports a doubt about a config that is accepted. The host shows the
// message at the value that the JSON Pointer names, such as /percentiles/0.
func (s *Setup) Warn(pointer, message string) {
	s.warnings = (&abi.Warning{Message: []byte(message), Pointer: []byte(pointer)}).Append(s.warnings)
}

// ConfigError is an error from Configure that says which value is wrong.
type ConfigError = raw.ConfigError

// Record is one message or one row. Its slices are valid only during Extract.
type Record abi.Record

// Header returns the first value of the header with exactly this name.
func (r *Record) Header(name string) (value []byte, ok bool) {
	for frame, rest, more := abi.Next(r.Headers); more; frame, rest, more = abi.Next(rest) {
		var h abi.Header
		if h.Decode(frame) && string(h.Name) == name {
			return h.Value, true
		}
	}
	return nil, false
}

// Event is an event on its way into a window. Times are nanoseconds since 1970.
type Event[V any] struct {
	Time    int64
	Ordinal uint64 // its place in the pipeline's input, which breaks ties in time
	Value   V
}

// Window is the window that a result is for.
type Window struct {
	Key        string
	Start, End int64
	Timing     abi.Timing
	Final      bool // no result will follow
}
