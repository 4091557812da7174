package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// A testEnv gives the harness what a testing.T would: logging, failing and cleaning up.
type testEnv struct {
	ctx      context.Context
	failed   bool
	cleanups []func()
}

// run calls do, then the cleanups, and reports whether nothing failed.
func (s *testEnv) run(ctx context.Context, do func()) bool {
	s.ctx = ctx
	done := make(chan struct{})
	go func() {
		defer close(done)
		do()
	}()
	<-done
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	return !s.failed
}

func (s *testEnv) Helper()                  {}
func (s *testEnv) Failed() bool             { return s.failed }
func (s *testEnv) Cleanup(f func())         { s.cleanups = append(s.cleanups, f) }
func (s *testEnv) Context() context.Context { return s.ctx }

func (s *testEnv) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}

func (s *testEnv) Fatalf(format string, args ...any) {
	s.Logf("bench: "+format, args...)
	s.failed = true
	runtime.Goexit()
}

func (s *testEnv) TempDir() string {
	dir, err := os.MkdirTemp("", "wasmark-bench-")
	harness.Must(s, "make a folder", err)
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
