package replay

import (
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/tools/records"
)

// FieldsOfAll returns the fields with which to read a file that several pipelines will get. None is needed.
func FieldsOfAll(pipelines []*spec.Pipeline) records.Fields {
	var all uses
	for _, p := range pipelines {
		u := usesOf(p, nil)
		all.Possible = slices.Concat(all.Possible, u.Needed, u.Possible)
		all.Verbatim, all.numbers = append(all.Verbatim, u.Verbatim...), append(all.numbers, u.numbers...)
	}
	f := all.fields()
	slices.Sort(f.Possible)
	slices.Sort(f.Verbatim)
	return records.Fields{Possible: slices.Compact(f.Possible), Verbatim: slices.Compact(f.Verbatim)}
}
