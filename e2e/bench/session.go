package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// A session is to the benchmarks what testing.T is to a test.
type session struct {
	ctx      context.Context
	failed   bool
	cleanups []func()
}

// run calls do, then the cleanups, and reports whether nothing failed.
func (s *session) run(ctx context.Context, do func()) bool {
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

func (s *session) Helper()                  {}
func (s *session) Failed() bool             { return s.failed }
func (s *session) Cleanup(f func())         { s.cleanups = append(s.cleanups, f) }
func (s *session) Context() context.Context { return s.ctx }

func (s *session) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}

func (s *session) Fatalf(format string, args ...any) {
	s.Logf("bench: "+format, args...)
	s.failed = true
	runtime.Goexit()
}

func (s *session) TempDir() string {
	dir, err := os.MkdirTemp("", "wasmark-bench-")
	harness.Must(s, "make a folder", err)
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
