package sandbox

import "github.com/tetratelabs/wazero/experimental"

// memory is a guest's linear memory, which refuses to grow past its limit.
type memory struct {
	limit   uint64
	bytes   []byte // as much as the guest has
	refused bool   // the guest asked for more during this call
}

func (m *memory) Allocate(_, _ uint64) experimental.LinearMemory { return m }

func (m *memory) Reallocate(size uint64) []byte {
	if size > m.limit {
		m.refused = true
		return nil
	}
	m.grow(int(size))
	return m.bytes
}

// Free does nothing. The instance calls release, also when wazero fails half way.
func (m *memory) Free() {}

// at returns size bytes of the guest's memory, if it has them.
func (m *memory) at(pointer uint32, size uint64) ([]byte, bool) {
	end := uint64(pointer) + size
	if end > uint64(len(m.bytes)) {
		return nil, false
	}
	return m.bytes[pointer:end:end], true
}
