package abi

import "encoding/binary"

var le = binary.LittleEndian

// Next splits the first frame off a list and returns its contents. It reports
// false when the list is empty or ends inside the frame.
func Next(list []byte) (frame, rest []byte, ok bool) {
	if len(list) < 4 {
		return nil, list, false
	}
	end := 4 + uint64(le.Uint32(list))
	if end > uint64(len(list)) {
		return nil, list, false
	}
	return list[4:end:end], list[end:], true
}

// AppendFrame adds a frame with the given contents. A field of bytes has the same form.
func AppendFrame[T string | []byte](dst []byte, contents T) []byte {
	return append(le.AppendUint32(dst, uint32(len(contents))), contents...)
}

// Begin opens a frame whose length is not known yet. [End] closes it.
func Begin(dst []byte) (out []byte, mark int) {
	return append(dst, 0, 0, 0, 0), len(dst)
}

// End closes the frame that [Begin] opened at mark.
func End(dst []byte, mark int) []byte {
	le.PutUint32(dst[mark:], uint32(len(dst)-mark-4))
	return dst
}

// readFields reads consecutive fields of bytes, and ignores whatever follows them.
func readFields(b []byte, into ...*[]byte) (ok bool) {
	for _, field := range into {
		*field, b, ok = Next(b)
		if !ok {
			return false
		}
	}
	return true
}

// fieldEnd returns the offset after the field of bytes at offset i of b, which is
// past the end of b if the field is not all there. The most frequent items use
// it instead of readFields, because it is inlined and calls are slow in Wasm.
func fieldEnd(b []byte, i int64) int64 {
	if i+4 > int64(len(b)) {
		return i + 4
	}
	return i + 4 + int64(le.Uint32(b[i:i+4]))
}

// fieldContents returns the contents of the field from offset i to end.
func fieldContents(b []byte, i, end int64) []byte { return b[i+4 : end : end] }

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}
