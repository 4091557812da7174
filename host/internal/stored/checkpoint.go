// Package stored defines the records that hosts keep in JetStream. Their JSON and
// their binary forms are released formats: each carries a version, and every
// later release must read it.
package stored

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/nats/store"
)

// Checkpoint is the manifest of a checkpoint. With the segments that it names, it is all that a run needs to go on from one
// point, the spec and the plugin that made the state included.
type Checkpoint struct {
	// These two say which pipeline the checkpoint belongs to. Version 1 lacks them.
	Identity   string `json:"lineage,omitempty"`
	Generation uint64 `json:"generation,omitempty"`

	Rules engine.Rules `json:"rules"` // the engine's rules for a run that goes on from here

	Revision    uint64 `json:"revision"` // of the definition that the next three are from
	Spec        string `json:"spec"`
	Plugin      string `json:"plugin"` // its digest
	Fingerprint []byte `json:"fingerprint"`

	Bindings []Binding `json:"bindings"`
	From     *int64    `json:"from,omitempty"` // windows that start before this time may lack records

	Position InputPosition `json:"cut"`
	OutputDigest
	Oversized uint64 `json:"oversized,omitempty"` // results too big for the broker

	// Pending holds rejected records to handle again before any other input.
	// Redriven is the time up to which rejected records have been taken for that.
	Pending   []Pending `json:"pending,omitempty"`
	Redriven  int64     `json:"redriven,omitempty"`
	PendingAt int64     `json:"pending_at,omitempty"` // when the redrive was asked for; its records see the tables of that time

	// Engine is the engine's snapshot of time, which is empty before the first record. The keyed state is the entries of
	// Segments, oldest first, and then those of Tail.
	Engine   []byte    `json:"-"`
	Segments []Segment `json:"segments,omitempty"`
	Tail     []byte    `json:"-"`
	// Whole says that the keyed state is inside Engine instead, as it is before version 3. Such a checkpoint is only read.
	Whole bool `json:"-"`
}

// Pending is a record that is to be handled again.
type Pending struct {
	Input   int         `json:"input"`
	Seq     uint64      `json:"seq"`
	Arrival int64       `json:"arrival"`
	Subject []byte      `json:"subject"` // as JSON text, what is not UTF-8 would change
	Header  [][2][]byte `json:"header,omitempty"`
	Data    []byte      `json:"data"`
}

// The stored form is a frame. It holds the JSON head and the engine's snapshot, each after its length in four bytes, and then
// the tail. Before version 3 there is no tail, and the snapshot has no length.
const (
	checkpointMagic = "WMCP"
	// CheckpointVersion is the format of the checkpoints that this release writes.
	CheckpointVersion = 3
)

// Encode returns the stored form of c.
func (c *Checkpoint) Encode() ([]byte, error) {
	if c.Whole {
		return nil, errors.New("a checkpoint of an earlier format must be split before it is stored again")
	}
	head := store.Encode(c)
	plain := make([]byte, 0, 8+len(head)+len(c.Engine)+len(c.Tail))
	for _, part := range [][]byte{head, c.Engine} {
		plain = append(le.AppendUint32(plain, uint32(len(part))), part...)
	}
	return encodeFrame(checkpointMagic, CheckpointVersion, append(plain, c.Tail...))
}

// cutPart splits data after the part whose length it starts with.
func cutPart(data []byte) (part, rest []byte, ok bool) {
	if len(data) < 4 || uint64(le.Uint32(data)) > uint64(len(data)-4) {
		return nil, nil, false
	}
	end := 4 + int(le.Uint32(data))
	return data[4:end], data[end:], true
}

// DecodeCheckpoint reads the stored form of a checkpoint.
func DecodeCheckpoint(data []byte) (*Checkpoint, error) {
	plain, version, err := decodeFrame("the checkpoint", checkpointMagic, CheckpointVersion, data)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{Rules: engine.FirstRules} // version 1 does not name its rules
	head, rest, ok := cutPart(plain)
	if version < 3 {
		c.Engine, c.Whole = rest, len(rest) > 0
	} else if ok {
		c.Engine, c.Tail, ok = cutPart(rest)
	}
	if !ok {
		return nil, fmt.Errorf("%w: it is cut short", ErrDamaged)
	}
	if err := json.Unmarshal(head, c); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if c.Rules > engine.NewestRules {
		return nil, store.Newer("the checkpoint's set of rules", int(c.Rules), int(engine.NewestRules))
	}
	return c, nil
}
