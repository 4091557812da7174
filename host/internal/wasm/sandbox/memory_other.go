//go:build !unix

package sandbox

func (m *memory) reserve() error {
	m.bytes = []byte{}
	return nil
}

func (m *memory) grow(size int) {
	if size > cap(m.bytes) {
		m.bytes = append(make([]byte, 0, min(uint64(size+size/2), m.limit)), m.bytes...)
	}
	m.bytes = m.bytes[:size]
}

func (m *memory) release() { m.bytes = nil }
