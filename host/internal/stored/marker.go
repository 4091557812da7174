package stored

import "github.com/wasmark/wasmark/host/internal/nats/jetstream"

// MarkerVersion is the format of the markers that this release writes.
const MarkerVersion = 1

// MarkerPrefix starts the key of a Marker, in a sink or in the control stream.
const MarkerPrefix = "marker."

// OutputDigest identifies a prefix of a pipeline's outputs.
type OutputDigest struct {
	Outputs uint64 `json:"outputs"`
	Hash    uint32 `json:"hash"`
}

// ReplayPath is what a recovery needs to read the input in the same order again, from the oldest kept checkpoint on.
type ReplayPath struct {
	Position InputPosition   `json:"cut"`
	Journal  []InputPosition `json:"journal,omitempty"` // the steps before Position that do not follow from the input alone
}

// CommitProgress says that exactly the outputs of OutputDigest have been sent, and that a run along ReplayPath produces at
// least those. It can produce more, because one step may fire more windows than a batch holds.
type CommitProgress struct {
	OutputDigest
	ReplayPath
	// Sink is a position in the sink that follows those outputs. If the sink has no marker, this shows whether it has lost
	// its newest messages.
	Sink jetstream.StreamPosition `json:"sink,omitzero"`
}

// Before reports whether q is further on than p.
func (p *CommitProgress) Before(q *CommitProgress) bool {
	if p.Outputs != q.Outputs {
		return p.Outputs < q.Outputs
	}
	return p.Position.Before(q.Position)
}

// Owner identifies one run of a pipeline.
type Owner struct {
	Identity string `json:"lineage"` // random; made with the pipeline's first state
	Epoch    uint64 `json:"epoch"`   // counts the runs under one Identity
	Nonce    string `json:"nonce"`   // random, so that two claimants of one epoch can tell who won
	Host     string `json:"host"`
}

// Marker is the one message on a pipeline's marker subject.
type Marker struct {
	Version int `json:"version"`
	Owner
	Generation uint64 `json:"generation"`
	// Progress is nil in a placeholder, which only gives the next write a sequence to compare with.
	Progress *CommitProgress `json:"progress,omitempty"`
}
