// Package subject matches, compares and combines NATS subjects and filters.
// A filter is a subject in which the token * stands for any one token, and a
// last token > for one or more.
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

// Uncovered returns the filters in wanted that no single filter in have covers.
func Uncovered(have, wanted []string) []string {
	return slices.DeleteFunc(slices.Clone(wanted), func(w string) bool {
		return slices.ContainsFunc(have, func(h string) bool { return Covers(h, w) })
	})
}

// Disjoint returns filters that cover all the given ones and do not overlap,
// as JetStream demands of a stream's subjects and of a consumer's filters.
func Disjoint(filters []string) []string { return Extend(nil, filters) }

// Extend is like [Disjoint], but adds filters to a list that is already disjoint.
func Extend(disjoint, filters []string) []string {
	out := slices.Clone(disjoint)
	for _, f := range filters {
		for i := 0; i < len(out); i++ {
			if Overlap(out[i], f) {
				f = join(out[i], f)
				out = slices.Delete(out, i, i+1)
				i = -1 // the wider filter may overlap one that was passed
			}
		}
		out = append(out, f)
	}
	return out
}

// Widen replaces one token of filter, never the first, with *, if the result covers
// at least atLeast of the filters in have. Otherwise it returns filter unchanged.
func Widen(filter string, have []string, atLeast int) string {
	tokens := strings.Split(filter, ".")
	for i := len(tokens) - 1; i > 0; i-- {
		wide := strings.Join(slices.Replace(slices.Clone(tokens), i, i+1, "*"), ".")
		if Covers(wide, filter) && len(have)-len(Uncovered([]string{wide}, have)) >= atLeast {
			return wide
		}
	}
	return filter
}

// Overlap reports whether some subject matches both filters.
func Overlap(a, b string) bool {
	for {
		x, restA, moreA := strings.Cut(a, ".")
		y, restB, moreB := strings.Cut(b, ".")
		switch {
		case x == ">" || y == ">":
			return true
		case moreA != moreB, x != y && x != "*" && y != "*":
			return false
		case !moreA:
			return true
		}
		a, b = restA, restB
	}
}

// Intersect returns the filter for the subjects that match both a and b, if there are any.
func Intersect(a, b string) (string, bool) {
	if !Overlap(a, b) {
		return "", false
	}
	as, bs := strings.Split(a, "."), strings.Split(b, ".")
	for i := range as {
		switch {
		case as[i] == ">":
			return strings.Join(append(as[:i], bs[i:]...), "."), true
		case bs[i] == ">":
			return strings.Join(as, "."), true
		case as[i] == "*":
			as[i] = bs[i]
		}
	}
	return strings.Join(as, "."), true
}

// join returns the narrowest filter that covers a and b, which must overlap.
func join(a, b string) string {
	as, bs := strings.Split(a, "."), strings.Split(b, ".")
	for i := range min(len(as), len(bs)) {
		switch {
		case as[i] == ">" || bs[i] == ">":
			return strings.Join(append(as[:i], ">"), ".")
		case bs[i] == "*":
			as[i] = "*"
		}
	}
	return strings.Join(as, ".")
}
