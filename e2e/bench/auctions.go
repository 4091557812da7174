package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// auctionData is what nexmark/auctions has written.
type auctionData struct {
	// Each of these folders has a folder for each table. Flink reads a file with one task, so the second has two files for each.
	whole, halves string
	oneLine       string
	records       map[string]int // by table
}

func (d *auctionData) file(table string) string { return filepath.Join(d.whole, table, "0") }

// auctions writes the data the first time that it is called.
func (b *bench) auctions() *auctionData {
	if b.auctionData != nil {
		return b.auctionData
	}
	b.Logf("writing %s people, auctions and bids", thousands(float64(b.events)))
	written := b.TempDir()
	if out, err := exec.CommandContext(b.Context(), "python3", b.path("nexmark", "auctions"), fmt.Sprint(b.events), written).CombinedOutput(); err != nil {
		b.Fatalf("write the auctions: %v\n%s", err, out)
	}
	d := &auctionData{whole: b.TempDir(), halves: b.TempDir(), oneLine: b.TempDir(), records: map[string]int{}}
	for _, table := range []string{"people", "auctions", "bids"} {
		path := filepath.Join(written, table+".ndjson")
		lines := slices.Collect(fileLines(b, path))
		harness.Must(b, "remove "+path, os.Remove(path))
		d.records[table] = len(lines)
		b.deal(filepath.Join(d.whole, table), lines, 1)
		b.deal(filepath.Join(d.halves, table), lines, 2)
		b.deal(filepath.Join(d.oneLine, table), lines[:1], 1)
	}
	b.auctionData = d
	return d
}

// deal writes lines to so many files of a new folder, in turn.
func (b *bench) deal(folder string, lines []string, files int) {
	harness.Must(b, "make a folder", os.Mkdir(folder, 0o700))
	for first := range files {
		f, err := os.Create(filepath.Join(folder, fmt.Sprint(first)))
		harness.Must(b, "create a file", err)
		out := bufio.NewWriter(f)
		for i := first; i < len(lines); i += files {
			fmt.Fprintln(out, lines[i])
		}
		harness.Must(b, "write a file", errors.Join(out.Flush(), f.Sync(), f.Close())) // or the disk would be busy during a run
	}
}
