package abi

import "strings"

const typesPrefix = "wasmark-types:"

// WithTypes returns a fingerprint that also names the types that store
// themselves. names is a hash of their names, and holds no semicolon.
func WithTypes(fingerprint, names string) string {
	return typesPrefix + names + ";" + fingerprint
}

// Compatible reports whether open windows that were stored under one
// fingerprint can be used as they are under the other. The names that
// [WithTypes] adds count only if both fingerprints have them, because a module
// built with an earlier SDK gives none for the same types.
func Compatible(a, b string) bool {
	return a == b || withoutTypes(a) == b || a == withoutTypes(b)
}

func withoutTypes(fingerprint string) string {
	if head, rest, ok := strings.Cut(fingerprint, ";"); ok && strings.HasPrefix(head, typesPrefix) {
		return rest
	}
	return fingerprint
}
