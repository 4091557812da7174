//go:build unix

package sandbox

import "golang.org/x/sys/unix"

// reserve maps the whole limit. Pages cost nothing until they are touched,
// growing copies nothing, and Go's collector never counts them.
func (m *memory) reserve() error {
	mapped, err := unix.Mmap(-1, 0, int(m.limit), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	m.bytes = mapped[:0]
	return err
}

func (m *memory) grow(size int) { m.bytes = m.bytes[:size] }

func (m *memory) release() {
	_ = unix.Munmap(m.bytes[:cap(m.bytes)]) // fails only for what was never mapped
	m.bytes = nil
}
