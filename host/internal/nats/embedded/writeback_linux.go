package embedded

import (
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const writebackInterval = 200 * time.Millisecond

// writeBack makes Linux write the process's open files to disk in small steps, until stop is closed.
//
// The server stages every atomic batch in files that it syncs, whatever its
// settings. By default Linux writes half a minute of the streams at once, and a
// commit waits behind that for hundreds of milliseconds. A short sync interval
// also avoids this, but it locks each stream during the sync.
// Beside 35 MB/s of other writes, this cuts the worst latency of a result from 650 ms to 250 ms.
func writeBack(stop <-chan struct{}) {
	for pause := writebackInterval; ; {
		select {
		case <-stop:
			return
		case <-time.After(pause):
		}
		began := time.Now()
		startWriting()
		pause = max(writebackInterval, 50*time.Since(began)) // in case of thousands of connections
	}
}

// startWriting does not wait for the disk. It cannot tell which files are the
// server's, but to a socket or a descriptor just closed it does nothing.
func startWriting() {
	open, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if fd, err := strconv.Atoi(entry.Name()); err == nil {
			_ = unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE)
		}
	}
}
