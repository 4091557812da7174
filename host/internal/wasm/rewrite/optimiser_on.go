//go:build !nooptimiser

package rewrite

const optimiserOn, revisionSuffix = true, ""
