package engine

import "github.com/wasmark/wasmark/abi"

// Plugin runs one operation of a configured plugin. It appends to reply
// exactly one well-formed reply frame for each frame of request. An item that
// fails, even by a trap, is a failed reply; an error means that the pipeline
// cannot go on.
type Plugin interface {
	Call(op abi.Op, request, reply []byte) ([]byte, error)
}

// Begin starts a [Plugin.Call] on another goroutine, and returns a function that waits for its outcome.
type Begin func(op abi.Op, request, reply []byte) (wait func() ([]byte, error))

// Record is one message or one row. The caller fills in all of it, the Source
// name of the embedded record included.
type Record struct {
	abi.Record
	Input    int    // the index of its source in the pipeline; 0 for a file
	Position uint64 // its stream sequence, or its number in a file

	// Redriven marks a record that was rejected before and is sent through
	// again. It arrives at the clock's time, whatever its Arrival says, and
	// counts as one more record read.
	Redriven bool
}

// OutputKind says what an Output is.
type OutputKind uint8

// The kinds of output, each with the fields of [Output] that it sets.
const (
	Result          OutputKind = iota // Window, Timing, Revision and Body, the result's JSON
	LateRecord                        // Record, Reason, Time, Watermark and Events
	RejectedRecord                    // Record and Reason; Time and Watermark where known
	RejectedWindow                    // Window and Reason: add, merge or finish failed
	WatermarkOutput                   // Watermark, the pipeline's output watermark or MinInt64 while there is none; PartialUntil
	Warning                           // Reason; for the log, and not repeated exactly after a restore
)

// Window identifies a window.
type Window struct {
	Key        string
	Start, End int64
}

// Output is something that the pipeline gives out. It and its slices are valid
// only during the call that receives it.
type Output struct {
	Kind OutputKind

	Window   Window
	Timing   abi.Timing
	Revision uint64
	Body     []byte
	// StartsStep is set in the first result of each step.
	StartsStep bool

	Record Record
	Reason string
	Events []int // which of the record's events were late, counted from 0

	Time, Watermark       int64
	HasTime, HasWatermark bool

	// In a watermark message, PartialUntil covers the windows that end after the previous message. Those that end by
	// this time may lack records, whether or not they give a result.
	PartialUntil    int64
	HasPartialUntil bool
}
