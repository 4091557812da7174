package cli

import (
	"os"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// replayInputs are the files of records that a replay reads.
type replayInputs struct {
	files   []*inputFile
	sources []int // the source of each file, or nil if the one file was given without a name
}

// openReplayInputs opens FILE, or each NAME=FILE. The caller closes the result, even after an error.
func openReplayInputs(p *spec.File, args []string) (*replayInputs, error) {
	in := &replayInputs{}
	var names []string
	for _, s := range p.Sources {
		names = append(names, s.Name())
	}
	for _, path := range args {
		name, rest, named := strings.Cut(path, "=")
		source := slices.Index(names, name)
		_, missing := os.Stat(path)
		switch {
		case len(args) == 1 && (!named || missing == nil):
		case len(names) == 0:
			return in, usageErrorf("%s lists no sources, so replay takes one FILE for it", p.Name)
		case !named || source < 0:
			return in, usageErrorf("%q does not name a source: give NAME=FILE, where NAME is one of %s", path, strings.Join(names, ", "))
		case slices.Contains(in.sources, source):
			return in, usageErrorf("source %s is given twice; join its files, or give each source a name of its own", name)
		case rest == "-" && slices.ContainsFunc(in.files, func(f *inputFile) bool { return f.File == os.Stdin }):
			return in, usageErrorf("only one source can read standard input")
		default:
			path, in.sources = rest, append(in.sources, source)
		}
		file, err := openInput(path)
		if err != nil {
			return in, err
		}
		in.files = append(in.files, file)
	}
	return in, nil
}

func (in *replayInputs) name() string {
	var names []string
	for _, f := range in.files {
		names = append(names, f.name)
	}
	return strings.Join(names, " and ")
}

// percentRead says how much has been read, if all are files whose size is known.
func (in *replayInputs) percentRead() (percent int64, known bool) {
	var read, size int64
	for _, f := range in.files {
		if !f.info.Mode().IsRegular() {
			return 0, false
		}
		read, size = read+f.read.Load(), size+f.info.Size()
	}
	return min(100*read/max(size, 1), 100), size > 0
}

func (in *replayInputs) close() {
	for _, f := range in.files {
		_ = f.Close() // it was only read
	}
}
