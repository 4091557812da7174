package stored

import (
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
)

// StateVersion is the format of the state records that this release writes.
// Versions 2 and 3 only add fields. Each keeps the pipeline from hosts that could not read its checkpoints.
const StateVersion = 3

// StatePrefix starts the key of a pipeline's State.
const StatePrefix = "state."

// State is a pipeline's record in the control stream.
type State struct {
	Version int    `json:"version"`
	Owner          // Host is empty once the run has released the pipeline
	Write   uint64 `json:"write"` // counts the run's writes, so that it can tell whether one landed

	Generation  uint64          `json:"generation"`
	Revision    uint64          `json:"revision"`              // of the definition in the checkpoints
	Checkpoints []CheckpointRef `json:"checkpoints,omitempty"` // newest first
	// Progress is where the newest checkpoint stands, or where the last run ended cleanly. Unless Dirty is set, nothing
	// has been sent beyond it.
	Progress CommitProgress `json:"progress"`
	Dirty    bool           `json:"dirty,omitempty"`
	// NewMarker tells the next run to overwrite the marker whatever it says, because the pipeline was resumed with force
	// or its marker has moved to another stream.
	NewMarker bool `json:"new_marker,omitempty"`

	Stop *Stop `json:"stop,omitempty"`

	// HandedOver is the generation in which a former shard has left its checkpoints to the shards that replace it. It then
	// changes them no more.
	HandedOver uint64 `json:"handed_over,omitempty"`
	Halt       *Halt  `json:"halt,omitempty"`
}

// Halt is how far a shard had read when it heard of a revision that all shards have to take up at the same record.
type Halt struct {
	Revision uint64        `json:"revision"`
	Position InputPosition `json:"cut"`
}

// CheckpointRef points to the manifest of a checkpoint that is stored in full.
type CheckpointRef struct {
	store.Object
	Position     InputPosition            `json:"cut"` // its sequences advance while the pipeline is idle
	OutputDigest                          // version 1 lacks the hash
	Plugin       string                   `json:"plugin"`        // the digest of the plugin that it needs
	Sink         jetstream.StreamPosition `json:"sink,omitzero"` // a position in the sink that follows its outputs
	// SegmentsFrom is the lowest sequence of the segments that it names, or 0 if it names none.
	SegmentsFrom uint64 `json:"segments_from,omitempty"`
}

// Stop is a fatal error that keeps the pipeline stopped, on every host, until someone resumes it.
type Stop struct {
	Epoch uint64 `json:"epoch"`
	Cause string `json:"cause"`

	// Version 1 lacks these.
	Remedy   string        `json:"way_on,omitempty"`
	Risk     fatal.Risk    `json:"risk,omitempty"`
	Revision uint64        `json:"revision,omitempty"` // of the definition that was running
	Reached  InputPosition `json:"reached,omitzero"`   // how far any run had read, which may be beyond the checkpoints
}

// Err returns the error that stopped the run.
func (s *Stop) Err() *fatal.Error {
	if s.Risk == "" {
		return fatal.LostInput("%s", s.Cause)
	}
	return &fatal.Error{Cause: s.Cause, Remedy: s.Remedy, Risk: s.Risk}
}
