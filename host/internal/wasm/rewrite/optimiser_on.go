//go:build !nooptimiser

package rewrite

const optimiserOn, versionSuffix = true, ""
