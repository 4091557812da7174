// Command library exercises much of Go's runtime: the collector, growing
// stacks, goroutines, panics and maps, which all leave and resume functions.
package main

import (
	"hash/fnv"
	"runtime"
	"slices"
	"strconv"
)

func main() {}

type tree struct {
	left, right *tree
	label       string
}

func grow(depth int) *tree {
	if depth == 0 {
		return nil
	}
	return &tree{grow(depth - 1), grow(depth - 1), strconv.Itoa(depth)}
}

func (t *tree) walk(out chan<- string) {
	if t != nil {
		t.left.walk(out)
		out <- t.label
		t.right.walk(out)
	}
}

func deep(n int) int {
	if n == 0 {
		runtime.GC()
		return 0
	}
	return deep(n-1) + n%7
}

func attempt(f func() string) (s string) {
	defer func() {
		if err, ok := recover().(error); ok {
			s = err.Error()
		}
	}()
	return f()
}

//go:noinline
func flagged(flags, mask int) string {
	if flags&mask > 0 {
		return "set"
	}
	return "clear"
}

//go:wasmexport run
func run(n int32) uint64 {
	labels := make(chan string, 3)
	go func() {
		grow(int(n)).walk(labels)
		close(labels)
	}()
	counts := map[string]float64{}
	for label := range labels {
		counts[label] += 0.1
	}
	var lines []string
	for label, count := range counts {
		lines = append(lines, label+strconv.FormatFloat(count, 'g', -1, 64))
	}
	slices.Sort(lines)
	hash := fnv.New64()
	for i := range len(lines) + 2 {
		hash.Write([]byte(attempt(func() string { return lines[i] })))
		hash.Write([]byte(attempt(func() string { return grow(i%3).left.label + flagged(i, 2) })))
	}
	return hash.Sum64() + uint64(deep(int(n)*100))
}
