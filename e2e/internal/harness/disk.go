package harness

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// A Disk is a small file system in memory, which a test can fill.
type Disk struct {
	Dir string

	t T
}

const diskSize = 256 << 20

// NewDisk may be called in a test for which Isolate has returned true.
func NewDisk(t T) *Disk {
	t.Helper()
	mustBeIsolated(t)
	d := &Disk{Dir: t.TempDir(), t: t}
	Must(t, "mount a disk", runTool("", nil, "mount", "-t", "tmpfs", "-o", "size="+strconv.Itoa(diskSize), "tmpfs", d.Dir))
	t.Cleanup(func() { Must(t, "unmount the disk", runTool("", nil, "umount", d.Dir)) })
	return d
}

func (d *Disk) filler() string { return filepath.Join(d.Dir, "filler") }

// Fill takes all the room that is left. Call it again to take what others have freed since.
func (d *Disk) Fill() {
	d.t.Helper()
	filler, err := os.OpenFile(d.filler(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	Must(d.t, "open the filler", err)
	defer filler.Close()
	block := make([]byte, 1<<20)
	for written := 0; written <= diskSize && err == nil; written += len(block) {
		_, err = filler.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("the disk did not fill up: %v", err)
	}
}

// Free gives back what Fill took.
func (d *Disk) Free() {
	d.t.Helper()
	Must(d.t, "remove the filler", os.Remove(d.filler()))
}
