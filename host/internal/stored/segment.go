package stored

import (
	"github.com/wasmark/wasmark/host/internal/nats/store"
)

// Segment describes an object that holds entries of keyed state. The object never changes, and its name is never used again.
//
// Its entries are ordered by key group, and within a group as the engine gave them. They are cut into blocks, each of which
// is a frame that can be read alone. The object's first and last chunks hold one byte each, so that finding the object, or
// checking that it is all there, fetches no entries.
type Segment struct {
	store.Object
	Blocks  []Block `json:"blocks"`
	Bytes   int64   `json:"bytes"`   // of its entries
	Stored  int64   `json:"stored"`  // of its blocks, which are compressed
	Expires int64   `json:"expires"` // the greatest Expires of its entries
}

// Block says where a block lies in its segment, and between which key groups its entries are.
type Block struct {
	store.Extent
	FirstGroup uint16 `json:"first_group"`
	LastGroup  uint16 `json:"last_group"`
}

const (
	blockMagic   = "WMSG"
	blockVersion = 1
)

// EncodeBlock returns the stored form of a block that holds a list of entries.
func EncodeBlock(entries []byte) ([]byte, error) {
	return encodeFrame(blockMagic, blockVersion, entries)
}

// DecodeBlock returns the list of entries in a block.
func DecodeBlock(data []byte) ([]byte, error) {
	entries, _, err := decodeFrame("a segment of the checkpoint", blockMagic, blockVersion, data)
	return entries, err
}
