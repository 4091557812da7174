package stored

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/klauspost/compress/s2"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/store"
)

// A frame is four magic bytes, a version of two bytes, an S2 block, and the CRC-32C of all that. Numbers are little-endian.
const frameHeadBytes, frameChecksumBytes = 6, 4

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	// ErrDamaged marks a checkpoint that cannot be read.
	ErrDamaged = errors.New("damaged")
)

func encodeFrame(magic string, version uint16, plain []byte) ([]byte, error) {
	if s2.MaxEncodedLen(len(plain)) < 0 {
		return nil, &fatal.Error{
			Cause:  "one accumulator, or the watermarks of all partitions, would take more than 4 GiB of a checkpoint",
			Remedy: "choose keys and partitions that keep them smaller, and start over with `wasmark apply --reset -f FILE`",
		}
	}
	block := s2.Encode(nil, plain)
	out := make([]byte, 0, frameHeadBytes+len(block)+frameChecksumBytes)
	out = append(le.AppendUint16(append(out, magic...), version), block...)
	return le.AppendUint32(out, crc32.Checksum(out, castagnoli)), nil
}

// decodeFrame returns what a frame holds. The error for a version above newest calls the frame by name.
func decodeFrame(name, magic string, newest int, data []byte) (plain []byte, version int, err error) {
	end := len(data) - frameChecksumBytes
	if end < frameHeadBytes || !bytes.HasPrefix(data, []byte(magic)) || crc32.Checksum(data[:end], castagnoli) != le.Uint32(data[end:]) {
		return nil, 0, fmt.Errorf("%w: its checksum is wrong", ErrDamaged)
	}
	version = int(le.Uint16(data[len(magic):]))
	if version > newest {
		return nil, 0, store.Newer(name, version, newest)
	}
	plain, err = s2.Decode(nil, data[frameHeadBytes:end])
	if err != nil {
		return nil, 0, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return plain, version, nil
}
