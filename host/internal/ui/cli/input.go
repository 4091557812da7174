package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/tools/records"
	"github.com/wasmark/wasmark/host/internal/tools/replay"
)

// formatFlags say how a file of records is written.
type formatFlags struct{ format, decimal string }

var (
	recordFormats = []records.Format{records.NDJSON, records.JSON, records.CSV, records.Capture}
	decimalMarks  = map[string]records.Mark{"": 0, "point": records.Point, "comma": records.Comma}
)

func (f *formatFlags) add(set *pflag.FlagSet) {
	set.StringVar(&f.format, "format", "", "read the file as `FORMAT`: ndjson, json, csv or capture (default: told from the file)")
	set.StringVar(&f.decimal, "decimal", "", "the decimal `MARK` in a CSV file: point or comma (default: told from each column)")
}

func (f *formatFlags) check() error {
	if f.format != "" && !slices.Contains(recordFormats, records.Format(f.format)) {
		return fmt.Errorf("--format %q is unknown; use ndjson, json, csv or capture", f.format)
	}
	if _, ok := decimalMarks[f.decimal]; !ok {
		return fmt.Errorf("--decimal %q is unknown; use point or comma", f.decimal)
	}
	return nil
}

// readingFlags say which pipeline reads a file, and how.
type readingFlags struct {
	formatFlags
	arrival, name string
	tables        tableFlag
}

func (f *readingFlags) add(set *pflag.FlagSet) {
	set.StringVar(&f.arrival, "arrival", "", "take each record's arrival time from `FIELD`")
	f.formatFlags.add(set)
	f.tables.add(set)
	set.StringVar(&f.name, "name", "", "use the pipeline called `NAME`, if PIPELINE holds several")
}

func (f *readingFlags) file(input io.Reader, name string, fields []abi.Field) replay.File {
	return replay.File{
		Input: input, Name: name, Format: records.Format(f.format), Decimal: decimalMarks[f.decimal], Arrival: f.arrival, Fields: fields,
	}
}

func pickPipeline(cmd *cobra.Command, path, inputPath, name string) (*spec.File, error) {
	if isYAML(inputPath) && !isYAML(path) {
		return nil, usageErrorf("the pipeline comes first: %s %s %s", cmd.CommandPath(), inputPath, path)
	}
	values, err := valuesOf(cmd)
	if err != nil {
		return nil, err
	}
	files, err := loader.Load(values, path)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, f := range files {
		if f.Name == name || name == "" && len(files) == 1 {
			return f, nil
		}
		names = append(names, f.Name)
	}
	return nil, usageErrorf("%s holds %s; choose one with --name", path, strings.Join(names, ", "))
}

func isYAML(path string) bool {
	return strings.HasSuffix(path, ".yaml") || strings.HasSuffix(path, ".yml")
}

// inputFile is a file of records that knows how much of it has been read.
type inputFile struct {
	*os.File
	name string
	info fs.FileInfo
	read atomic.Int64
}

func openInput(path string) (_ *inputFile, err error) {
	in := &inputFile{File: os.Stdin, name: "standard input"}
	if path != "-" {
		in.name = path
		in.File, err = os.Open(path)
		if err != nil {
			return nil, err
		}
	}
	in.info, err = in.Stat()
	if err == nil && in.info.IsDir() {
		err = fmt.Errorf("%s is a folder; name one file of records, or join several: cat FILES | wasmark replay PIPELINE -", in.name)
	}
	if err != nil {
		return nil, errors.Join(err, in.Close())
	}
	return in, nil
}

func (in *inputFile) Read(p []byte) (int, error) {
	n, err := in.File.Read(p)
	in.read.Add(int64(n))
	return n, err
}
