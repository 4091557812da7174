//go:build unix

package embedded

import (
	"errors"

	"golang.org/x/sys/unix"
)

// freeSpace returns how many more bytes the disk that holds dir can take.
func freeSpace(dir string) (int64, error) {
	var disk unix.Statfs_t
	err := unix.Statfs(dir, &disk)
	return int64(disk.Bavail) * int64(disk.Bsize), err //nolint:unconvert // the types differ between systems
}

func isDiskFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }
