package spec

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

var foldSpelling = strings.NewReplacer("_", "", "-", "", " ", "")

// Suggest returns the known word that a misspelt one most likely stands for,
// or "" if none is close. Case, hyphens and underscores count for nothing.
func Suggest(word string, known []string) string {
	fold := func(s string) string { return foldSpelling.Replace(strings.ToLower(s)) }
	word = fold(word)
	best, least := "", min(len(word)/3, 3)+1
	for _, candidate := range known {
		folded := fold(candidate)
		if len(word) > len(folded)+least {
			continue
		}
		distance := levenshtein.ComputeDistance(word, folded)
		if distance == 2 && swapped(word, folded) {
			distance = 1
		}
		if distance < least {
			best, least = candidate, distance
		}
	}
	return best
}

// swapped reports whether a is b with two neighbours exchanged.
func swapped(a, b string) bool {
	for i := 0; len(a) == len(b) && i+1 < len(a); i++ {
		if a[i] != b[i] {
			return a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:]
		}
	}
	return false
}

// SuggestKey returns the known key that an unknown one most likely stands for,
// or "". Keys are dotted paths, such as "window.size". It prefers the right
// name at another level to a misspelling at this one, and that to a
// misspelling at another.
func SuggestKey(key string, known []string) string {
	parent, name := splitKey(key)
	var siblings, names []string
	elsewhere := map[string]string{}
	for _, candidate := range known {
		p, n := splitKey(candidate)
		if p == parent {
			siblings = append(siblings, n)
		} else if _, taken := elsewhere[n]; !taken {
			elsewhere[n], names = candidate, append(names, n)
		}
	}
	if moved, ok := elsewhere[name]; ok {
		return moved
	}
	if sibling := Suggest(name, siblings); sibling != "" {
		return joinKey(parent, sibling)
	}
	return elsewhere[Suggest(name, names)]
}

func splitKey(key string) (parent, name string) {
	dot := strings.LastIndexByte(key, '.')
	return key[:max(dot, 0)], key[dot+1:]
}

func joinKey(parent, name string) string {
	if parent == "" {
		return name
	}
	return parent + "." + name
}
