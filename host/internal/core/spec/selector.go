package spec

import (
	"fmt"
	"slices"
	"strings"
)

// Selector picks pipelines by their labels, as kubectl's does. An empty one picks all.
type Selector []requirement

type requirement struct {
	key, value      string
	valued, negated bool
}

// ParseSelector reads key=value, key!=value, key and !key, with commas between.
func ParseSelector(text string) (s Selector, err error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	for term := range strings.SplitSeq(text, ",") {
		var r requirement
		r.key, r.value, r.valued = strings.Cut(strings.TrimSpace(term), "=")
		if r.valued {
			r.key, r.negated = strings.CutSuffix(r.key, "!")
		} else {
			r.key, r.negated = strings.CutPrefix(r.key, "!")
		}
		r.key, r.value = strings.TrimSpace(r.key), strings.TrimSpace(strings.TrimPrefix(r.value, "="))
		if r.key == "" || strings.ContainsAny(r.key, "!()") {
			return nil, fmt.Errorf("%q is not a selector: write key=value, key!=value, key or !key, with commas between", text)
		}
		s = append(s, r)
	}
	return s, nil
}

// Matches reports whether labels meet every requirement.
func (s Selector) Matches(labels map[string]string) bool {
	return !slices.ContainsFunc(s, func(r requirement) bool {
		value, has := labels[r.key]
		return (has && (!r.valued || value == r.value)) == r.negated
	})
}

// String returns the selector as it is written.
func (s Selector) String() string {
	terms := make([]string, len(s))
	for i, r := range s {
		not := ""
		if r.negated {
			not = "!"
		}
		terms[i] = not + r.key
		if r.valued {
			terms[i] = r.key + not + "=" + r.value
		}
	}
	return strings.Join(terms, ",")
}
