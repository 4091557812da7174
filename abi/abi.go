// Package abi is the wire format between the Wasmark host and a plugin.
// README.md in this folder specifies it; plugins written in Go use package sdk
// and need nothing from here.
//
// Each item type has an Append method, which adds one whole frame to a buffer,
// and a Decode method, which reads a frame's contents as [Next] returns them.
// Decoded byte slices alias the input.
package abi

// Version is the version of the interface that this package speaks.
const Version = 1

// Exports that every plugin has besides its operations.
const (
	ExportMarker = "wasmark_abi_v1"
	ExportBuffer = "wasmark_buffer"
)

// ExportMemoryLimit is an optional export, through which the host tells a new
// instance how many bytes its memory may grow to.
const ExportMemoryLimit = "wasmark_memory_limit"

// Op is an operation that a plugin offers. Its value is the export's name.
type Op string

// The operations.
const (
	OpDescribe  Op = "wasmark_describe"
	OpConfigure Op = "wasmark_configure"
	OpRelease   Op = "wasmark_release"
	OpExtract   Op = "wasmark_extract"
	OpAdd       Op = "wasmark_add"
	OpMerge     Op = "wasmark_merge"
	OpFinish    Op = "wasmark_finish"
	OpMigrate   Op = "wasmark_migrate"
	OpDiff      Op = "wasmark_diff"
	OpHold      Op = "wasmark_hold"
)

// Status says how one item of a request went.
type Status uint8

// The statuses.
const (
	StatusOK        Status = 0 // the body is the answer
	StatusFailed    Status = 1 // the body is a message for a person
	StatusNone      Status = 2 // finish only: the window gives no result
	StatusNotHeld   Status = 3 // hold only: the instance does not have the accumulator
	StatusNeedsRows Status = 4 // extract only: the body is a list of Lookup frames, whose rows the record lacks
)

// Feature is a set of optional operations.
type Feature uint32

// The optional operations.
const (
	FeatureMerge Feature = 1 << iota
	FeatureMigrate
	FeatureDiff
	FeatureHold
)

// Step says what a [Hold] item does.
type Step uint8

// The steps. All but StepDrop add the item's values before they answer.
const (
	StepLoad   Step = 0 // decode the accumulator in Data and keep it; the answer is as for StepEncode
	StepEncode Step = 1 // answer with the accumulator, as add does
	StepFinish Step = 2 // answer with the result of the Window frame in Data, as finish does
	StepDrop   Step = 3 // forget the accumulator
)

// Use is a set of ways in which a plugin reads a [Field].
type Use uint32

// The uses.
const (
	UseNumber    Use = 1 << iota // it is, or may be, read as a number or a time
	UseText                      // its exact spelling matters, as that of a key does
	UseOptional                  // the input as a whole may lack it
	UseKey                       // it is the key, or a part of it
	UsePartition                 // it is the partition, or would be if the host used the plugin's partitions
)

// Setting is a set of facts about the pipeline, against which a plugin checks its config.
type Setting uint32

// The settings.
const (
	SettingTimed      Setting = 1 << iota // some source hands over event times
	SettingUntimed                        // some source leaves event times to the plugin
	SettingArrival                        // records have an arrival time
	SettingPartition                      // the host uses the partitions that events name
	SettingPunctuated                     // the host uses the plugin's watermarks
	SettingDedupe                         // the host uses the ids of events
)

// Kind says what an [Output] of extract is.
type Kind uint8

// The kinds of output.
const (
	KindEvent     Kind = 0 // time, key, partition, value and id
	KindTime      Kind = 1 // time and partition: moves the watermark and joins no window
	KindWatermark Kind = 2 // time and partition: no earlier event will follow there
	KindWarning   Kind = 3 // key names the warning, value is its message
)

// Timing says when a result is sent, relative to the watermark.
type Timing uint8

// The timings.
const (
	Early  Timing = 0
	OnTime Timing = 1
	Late   Timing = 2
)

// String returns the timing as results spell it.
func (t Timing) String() string {
	switch t {
	case Early:
		return "early"
	case OnTime:
		return "on_time"
	case Late:
		return "late"
	}
	return "unknown"
}
