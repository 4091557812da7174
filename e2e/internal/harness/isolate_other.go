//go:build !linux

package harness

import "testing"

// Isolate skips the test, since only Linux has network and mount namespaces.
func Isolate(t *testing.T) bool {
	t.Helper()
	t.Skip("this test needs the namespaces of Linux")
	return false
}

func mustBeIsolated(t T) {
	t.Helper()
	t.Fatalf("call harness.Isolate first")
}
