// Package subject compares and combines NATS subjects and filters.
package subject

import (
	"slices"
	"strings"
)

// Covers reports whether every subject that matches inner also matches outer.
func Covers(outer, inner string) bool {
	for {
		o, outerRest, outerMore := strings.Cut(outer, ".")
		i, innerRest, innerMore := strings.Cut(inner, ".")
		switch {
		case o == ">":
			return true
		case i == ">", o != "*" && o != i, outerMore != innerMore:
			return false
		case !outerMore:
			return true
		}
		outer, inner = outerRest, innerRest
	}
}

// Uncovered returns those of wanted that no single subject of have covers.
func Uncovered(have, wanted []string) []string {
	return slices.DeleteFunc(slices.Clone(wanted), func(w string) bool {
		return slices.ContainsFunc(have, func(h string) bool { return Covers(h, w) })
	})
}

// Disjoint returns filters that cover all the given ones and do not overlap,
// as JetStream demands of a stream's subjects and of a consumer's filters.
func Disjoint(filters []string) []string { return Extend(nil, filters) }

// Extend is [Disjoint] for filters that are added to some which do not overlap.
func Extend(disjoint, filters []string) []string {
	out := slices.Clone(disjoint)
	for _, f := range filters {
		for i := 0; i < len(out); i++ {
			if both, overlap := join(out[i], f); overlap {
				f, out, i = both, slices.Delete(out, i, i+1), -1
			}
		}
		out = append(out, f)
	}
	return out
}

// Fold returns a filter with * for one of its tokens, never the first, if that
// covers many of have. Otherwise it returns the filter as it is.
func Fold(filter string, have []string, many int) string {
	tokens := strings.Split(filter, ".")
	for i := len(tokens) - 1; i > 0; i-- {
		wide := strings.Join(slices.Replace(slices.Clone(tokens), i, i+1, "*"), ".")
		if Covers(wide, filter) && len(have)-len(Uncovered([]string{wide}, have)) >= many {
			return wide
		}
	}
	return filter
}

// Overlap reports whether some subject matches both filters.
func Overlap(a, b string) bool {
	_, overlap := join(a, b)
	return overlap
}

// join returns the narrowest filter that covers a and b, if they overlap.
func join(a, b string) (string, bool) {
	as, bs := strings.Split(a, "."), strings.Split(b, ".")
	for i := range min(len(as), len(bs)) {
		switch {
		case as[i] == ">" || bs[i] == ">":
			return strings.Join(append(as[:i], ">"), "."), true
		case as[i] == "*" || bs[i] == "*":
			as[i] = "*"
		case as[i] != bs[i]:
			return "", false
		}
	}
	return strings.Join(as, "."), len(as) == len(bs)
}
