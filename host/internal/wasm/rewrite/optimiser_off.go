//go:build nooptimiser

package rewrite

// The suffix keeps this build from sharing cached code with a normal one.
const optimiserOn, versionSuffix = false, "-plain"
