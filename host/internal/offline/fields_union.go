package offline

import (
	"slices"

	"github.com/wasmark/wasmark/host/internal/records"
	"github.com/wasmark/wasmark/host/internal/spec"
)

// FieldsOfAll returns the fields with which to read a file that several pipelines will get. None is needed.
func FieldsOfAll(pipelines []*spec.Pipeline) records.Fields {
	var possible, verbatim []string
	for _, p := range pipelines {
		f := fieldsOf(p, nil)
		possible, verbatim = append(append(possible, f.Needed...), f.Possible...), append(verbatim, f.Verbatim...)
	}
	slices.Sort(possible)
	slices.Sort(verbatim)
	return records.Fields{Possible: slices.Compact(possible), Verbatim: slices.Compact(verbatim)}
}
