package runner

import (
	"time"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/run/tables"
)

// Phase is what a pipeline is doing.
type Phase string

// The phases.
const (
	Starting   Phase = "starting"
	Recovering Phase = "recovering" // reading again what an earlier run had processed
	Running    Phase = "running"
	Waiting    Phase = "waiting" // retrying an operation; it continues by itself
	Paused     Phase = "paused"
	Stopped    Phase = "stopped" // by a fatal error, until the user acts
	Complete   Phase = "complete"
)

// Status is a pipeline's state and counts at one moment.
type Status struct {
	Name       string    `json:"name"`
	Shard      *int      `json:"shard,omitempty"`
	Host       string    `json:"host"`
	Generation uint64    `json:"generation"`
	Revision   uint64    `json:"revision"`             // of the definition that is running
	SwapError  string    `json:"swap_error,omitempty"` // why a newer revision is not running
	Phase      Phase     `json:"state"`
	Since      time.Time `json:"since"`
	Cause      string    `json:"cause,omitempty"`
	Remedy     string    `json:"way_on,omitempty"`

	Counts      engine.Counts `json:"counts"`
	Queued      uint64        `json:"queued,omitempty"` // results that the sink has yet to store; Counts leaves them out
	OpenWindows int           `json:"open_windows"`
	StateBytes  int64         `json:"state_bytes"`
	Positions   []uint64      `json:"positions"` // the sequence reached in each source

	// These are the parts of StateBytes while the pipeline runs.
	StateInMemory int64 `json:"state_memory_bytes,omitempty"`
	StateOnDisk   int64 `json:"state_disk_bytes,omitempty"`

	Tables []tables.Size `json:"tables,omitempty"`

	Redrive Redrive `json:"redrive,omitzero"`

	Time     *engine.Explanation `json:"time,omitempty"`
	Late     []Sample            `json:"late,omitempty"` // the latest samples of this run, oldest first
	Rejected []Sample            `json:"rejected,omitempty"`
}

// Redrive counts what became of the rejected records that this run has processed again.
type Redrive struct {
	Through    int64  `json:"through"` // records rejected up to this time are done
	Records    uint64 `json:"records"`
	Aggregated uint64 `json:"aggregated"`
	Skipped    uint64 `json:"skipped"`
	Late       uint64 `json:"late"`
	Rejected   uint64 `json:"rejected"`
}

// Sample is a late or rejected record, or a rejected window.
type Sample struct {
	Reason   string `json:"reason"`
	Source   string `json:"source,omitempty"`
	Position uint64 `json:"position,omitempty"`
	Subject  string `json:"subject,omitempty"`
	Payload  string `json:"payload,omitempty"` // only the first bytes

	Key   string    `json:"key,omitempty"`
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`
}
