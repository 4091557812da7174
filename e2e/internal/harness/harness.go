// Package harness runs the built binary and real NATS servers as processes, for
// tests and benchmarks. Everything listens on free loopback ports, sees none of
// the user's settings, and is stopped when the test ends.
package harness

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/wasmark/wasmark/e2e/testport"
)

// T is the part of testing.T that the harness needs. The benchmarks have their own.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	TempDir() string
	Context() context.Context
}

// Timeout limits every wait. It can be generous, for the sake of busy machines, because only a failing test waits this long.
const Timeout = 2 * time.Minute

// Eventually polls check until it returns nil, and fails with its last error if
// it never does.
func Eventually(t T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Timeout)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", Timeout, err)
		}
		time.Sleep(pause)
	}
}

// Must fails at an error, naming the step.
func Must(t T, step string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", step, err)
	}
}

// skipOutsideCI skips a test for want of something that CI must provide, and so fails it there.
func skipOutsideCI(t *testing.T, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// File writes text to a file of that name in a new folder, and returns its path.
func File(t T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	Must(t, "write "+name, os.WriteFile(path, []byte(withSuiteGuarantee(t, text)), 0o600))
	return path
}

// FreeAddress is a loopback HOST:PORT that nothing listens on, and that no other test is given until this one ends.
func FreeAddress(t T) string {
	t.Helper()
	return testport.Reserve(t)
}
