// Package stored defines the records that hosts keep in JetStream. Their JSON and
// their binary forms are released formats: each carries a version, and every
// later release must read it.
package stored

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/klauspost/compress/s2"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/store"
)

// Checkpoint is all that a run needs to go on from one point, the spec and the
// plugin that made the state included.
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
	Pending  []Pending `json:"pending,omitempty"`
	Redriven int64     `json:"redriven,omitempty"`

	Engine []byte `json:"-"` // empty before the first record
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

// The stored form is magic, a version of two bytes, an S2 block, and the
// CRC-32C of all that. The block holds the length of the JSON head, the head,
// and the engine's snapshot. Numbers are little-endian.
const (
	magic = "WMCP"
	// CheckpointVersion is the format of the checkpoints that this release writes.
	CheckpointVersion = 2
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	// ErrDamaged marks a checkpoint that cannot be read.
	ErrDamaged = errors.New("damaged")
)

// Encode returns the stored form of c.
func (c *Checkpoint) Encode() ([]byte, error) {
	head := store.Encode(c)
	plain := make([]byte, 0, 4+len(head)+len(c.Engine))
	plain = append(append(le.AppendUint32(plain, uint32(len(head))), head...), c.Engine...)
	if s2.MaxEncodedLen(len(plain)) < 0 {
		return nil, &fatal.Error{
			Cause:  "the state is larger than the 4 GiB that a checkpoint holds",
			Remedy: "split the pipeline by subject, and start the parts with `wasmark apply --reset -f FILE`",
		}
	}
	out := append(le.AppendUint16([]byte(magic), CheckpointVersion), s2.Encode(nil, plain)...)
	return le.AppendUint32(out, crc32.Checksum(out, castagnoli)), nil
}

// DecodeCheckpoint reads the stored form of a checkpoint.
func DecodeCheckpoint(data []byte) (*Checkpoint, error) {
	const start = len(magic) + 2
	end := len(data) - 4
	if end < start || !bytes.HasPrefix(data, []byte(magic)) || crc32.Checksum(data[:end], castagnoli) != le.Uint32(data[end:]) {
		return nil, fmt.Errorf("%w: its checksum is wrong", ErrDamaged)
	}
	if version := int(le.Uint16(data[len(magic):])); version > CheckpointVersion {
		return nil, store.Newer("the checkpoint", version, CheckpointVersion)
	}
	plain, err := s2.Decode(nil, data[start:end])
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if len(plain) < 4 || uint64(le.Uint32(plain)) > uint64(len(plain)-4) {
		return nil, fmt.Errorf("%w: its head is cut short", ErrDamaged)
	}
	split := 4 + int(le.Uint32(plain))
	c := &Checkpoint{Rules: engine.FirstRules, Engine: plain[split:]} // version 1 does not name its rules
	if err := json.Unmarshal(plain[4:split], c); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if c.Rules > engine.NewestRules {
		return nil, store.Newer("the checkpoint's set of rules", int(c.Rules), int(engine.NewestRules))
	}
	return c, nil
}
