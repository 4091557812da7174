package stored

import "time"

// LeaseVersion is the format of the leases that this release writes.
const LeaseVersion = 1

// LeasePrefix starts the key of a host's Lease.
const LeasePrefix = "host."

// Lease says that a host is alive, and which pipelines it can take. Each heartbeat writes it again.
// One lease covers all of a host's pipelines, so thousands of them cost no more than one.
type Lease struct {
	Version  int               `json:"version"`
	Name     string            `json:"name"`
	Lasts    time.Duration     `json:"lasts_ns"` // 0 once the host has stopped
	Embedded bool              `json:"embedded,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`

	Definitions int  `json:"definitions"`       // the newest DefinitionVersion that the host reads
	States      int  `json:"states"`            // the newest StateVersion that the host reads
	Leaving     bool `json:"leaving,omitempty"` // it is handing its pipelines over

	MaxPipelines int   `json:"max_pipelines"` // 0 is no limit
	MaxMemory    int64 `json:"max_memory"`
	OutOfMemory  bool  `json:"out_of_memory,omitempty"` // it uses MaxMemory or more
}
