package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/table"
	"github.com/wasmark/wasmark/host/internal/tools/replay"
)

// tableFlag is --table: the paths of files that stand in for tables, by name.
type tableFlag map[string]string

func (f *tableFlag) add(set *pflag.FlagSet) {
	*f = tableFlag{}
	set.Var(f, "table", "read a table's rows from a file, as `NAME=FILE`; a bucket needs this")
}

func (f *tableFlag) String() string { return "" }
func (f *tableFlag) Type() string   { return "string" }

func (f *tableFlag) Set(text string) error {
	name, path, _ := strings.Cut(text, "=")
	if name == "" || path == "" || (*f)[name] != "" {
		return errors.New("give each table once, as in sectors=sectors.csv")
	}
	(*f)[name] = path
	return nil
}

// read reads the tables of the one pipeline that a command runs, and also returns the memory that they take.
func (f *tableFlag) read(p *spec.File, warn func(string)) (table.Set, int64, error) {
	for _, name := range slices.Sorted(maps.Keys(*f)) {
		if p.Table(name) == nil {
			return nil, 0, usageErrorf("--table: %s has no table called %q", p.Name, name)
		}
	}
	return replay.ReadTables(p, *f, warn)
}

// readTableFiles reads and checks those of a pipeline's tables that are files. It returns their contents and their stored forms.
func readTableFiles(p *spec.File, warn func(string)) (contents, stored map[string][]byte, err error) {
	contents, err = replay.TableFiles(p)
	if err == nil {
		stored, err = replay.ParseTables(p, contents, warn)
	}
	return contents, stored, err
}

// warnOn returns a function that prints a warning.
func warnOn(w io.Writer) func(string) {
	return func(message string) { fmt.Fprintln(w, "warning:", printable(message)) }
}
