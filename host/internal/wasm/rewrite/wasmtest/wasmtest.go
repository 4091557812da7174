// Package wasmtest makes Wasm modules for tests, from bytes or from Go source.
package wasmtest

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// Value types.
const (
	I32     = "\x7f"
	I64     = "\x7e"
	V128    = "\x7b"
	Funcref = "\x70"
)

// Instructions without immediates. Block, Loop and If take and give nothing.
const (
	Unreachable = "\x00"
	Block       = "\x02\x40"
	Loop        = "\x03\x40"
	If          = "\x04\x40"
	Else        = "\x05"
	End         = "\x0b"
	Return      = "\x0f"
	Drop        = "\x1a"
	Eqz         = "\x45"
	Add         = "\x6a"
	Sub         = "\x6b"
	Mul         = "\x6c"
	And         = "\x71"
	MemoryGrow  = "\x40\x00"
	MemoryFill  = "\xfc\x0b\x00"
	MemoryCopy  = "\xfc\x0a\x00\x00"
)

// U encodes an unsigned number.
func U(n int) string { return string(binary.AppendUvarint(nil, uint64(n))) }

func signed(n int64) string {
	if n >= -64 && n < 64 {
		return string([]byte{byte(n) & 0x7f})
	}
	return string([]byte{byte(n) | 0x80}) + signed(n>>7)
}

// Const is i32.const.
func Const(n int) string { return "\x41" + signed(int64(n)) }

// Const64 is i64.const.
func Const64(n int64) string { return "\x42" + signed(n) }

// Get is local.get.
func Get(local int) string { return "\x20" + U(local) }

// Set is local.set.
func Set(local int) string { return "\x21" + U(local) }

// Br is br.
func Br(label int) string { return "\x0c" + U(label) }

// BrIf is br_if.
func BrIf(label int) string { return "\x0d" + U(label) }

// BrTable is br_table. The last label is the default.
func BrTable(labels ...int) string {
	code := "\x0e" + U(len(labels)-1)
	for _, label := range labels {
		code += U(label)
	}
	return code
}

// Call is call.
func Call(function int) string { return "\x10" + U(function) }

// Sized puts its length before a name, a body or a section's contents.
func Sized(contents string) string { return U(len(contents)) + contents }

// Vector puts their count before entries.
func Vector(entries ...string) string {
	vector := []byte(U(len(entries)))
	for _, entry := range entries {
		vector = append(vector, entry...)
	}
	return string(vector)
}

// Func is a function. It is imported if From is set, and otherwise exported if Name is.
type Func struct {
	From, Name              string
	Params, Results, Locals string // a value type for each
	Code                    string // without the last end
}

// Module is a module. Function i, imports first, has type i.
type Module struct {
	Funcs []Func
	Pages int // of a memory that is exported as "memory"; 0 for none
	// Sections holds the contents of further sections by their id, and replaces
	// those that the fields above give.
	Sections map[byte]string
}

// Bytes encodes the module.
func (m Module) Bytes() []byte {
	entries := map[byte][]string{}
	add := func(section byte, entry string) { entries[section] = append(entries[section], entry) }
	for i, f := range m.Funcs {
		add(1, "\x60"+Sized(f.Params)+Sized(f.Results))
		if f.From != "" {
			add(2, Sized(f.From)+Sized(f.Name)+"\x00"+U(i))
			continue
		}
		add(3, U(i))
		if f.Name != "" {
			add(7, Sized(f.Name)+"\x00"+U(i))
		}
		var locals []string
		for t := range slices.Chunk([]byte(f.Locals), 1) {
			locals = append(locals, U(1)+string(t))
		}
		add(10, Sized(Vector(locals...)+f.Code+End))
	}
	if m.Pages > 0 {
		add(5, "\x00"+U(m.Pages))
		add(7, Sized("memory")+"\x02\x00")
	}
	wasm := []byte("\x00asm\x01\x00\x00\x00")
	for _, id := range []byte{1, 2, 3, 4, 5, 13, 6, 7, 8, 9, 12, 10, 11, 0} {
		contents, given := m.Sections[id]
		if !given && entries[id] != nil {
			contents, given = Vector(entries[id]...), true
		}
		if given {
			wasm = append(append(wasm, id), Sized(contents)...)
		}
	}
	return wasm
}

// BuildGo compiles a main package as a WASI library.
func BuildGo(pkg string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "wasmtest")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	out := filepath.Join(dir, "out.wasm")
	build := exec.Command("go", "build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-o", out, pkg)
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "GOFLAGS=")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build %s: %w\n%s", pkg, err, output)
	}
	return os.ReadFile(out)
}
