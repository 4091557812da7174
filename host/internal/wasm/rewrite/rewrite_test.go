package rewrite

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/wasm/bytecode"
	w "github.com/wasmark/wasmark/host/internal/wasm/rewrite/wasmtest"
)

// features uses every section and every form of immediate. Its exports take an i32.
// Its constants are full of bytes that would be a loop or an end if they were misread.
func features() w.Module {
	const lure = "\x03\x40\x0b\x10\x03\x40\x0b\x10"
	vector := "\xfd\x0c" + lure + lure
	load := w.Const(0) + "\x28\x02\x00"
	call := func(slot int) string { return w.Get(0) + w.Const(slot) + "\x11\x01\x80\x80\x80\x80\x00" }
	f := func(name, code string) w.Func {
		return w.Func{Name: name, Params: w.I32, Results: w.I32, Locals: w.V128, Code: code}
	}
	return w.Module{Pages: 1, Funcs: []w.Func{
		{From: "wasi_snapshot_preview1", Name: "sched_yield", Results: w.I32},
		f("double", w.Get(0)+w.Const(2)+w.Mul),
		f("square", w.Get(0)+w.Get(0)+w.Mul),
		{Code: w.Const(41) + "\x24\x00"},
		{Params: w.I32 + w.I32, Results: w.I32 + w.I32, Code: w.Get(1) + w.Get(0)},
		f("calls", w.Call(0)+w.Get(0)+w.Call(1)+w.Add+call(0)+w.Add+call(1)+w.Add+"\x23\x00"+w.Add),
		f("multi-value", w.Const(1)+w.Const(2)+"\x03\x04"+w.Call(4)+w.Get(0)+w.Add+
			w.Get(0)+w.Const(1)+"\x76\x22\x00"+w.BrIf(0)+w.End+"\x02\x04"+w.Br(0)+w.End+w.Sub),
		f("vector", vector+w.Get(0)+"\xfd\x11\xfd\xae\x01"+w.Set(1)+ // splat, add
			w.Const(0)+w.Get(1)+vector+"\xfd\x0d"+strings.Repeat("\x03\x0b\x10\x02", 4)+"\xfd\x0b\x04\x03"+ // shuffle, store
			w.Const(0)+w.Const(1)+"\xfd\x5c\x02\x03"+"\xfd\x56\x02\x03\x03"+ // load32_zero, load32_lane
			w.Get(0)+"\xfd\x1c\x02"+"\xfd\x1b\x03"), // replace and extract a lane
		f("bulk", w.Const(0)+w.Const(7)+w.Get(0)+w.MemoryFill+w.Const(1)+w.Const(0)+w.Const(2)+"\xfc\x08\x01\x00"+
			w.Const(0)+w.Const(1)+w.Get(0)+w.MemoryCopy+load),
		f("tables", "\xd2\x02"+w.Get(0)+"\xfc\x0f\x00"+w.Const(2)+w.Const(0)+w.Const(2)+"\xfc\x0c\x01\x00"+call(2)+w.Add+
			w.Const(3)+"\x23\x01"+w.Const(1)+"\xfc\x11\x00"+w.Const(2)+w.Const(3)+w.Const(1)+"\xfc\x0e\x00\x00"+call(2)+w.Add+
			w.Const(3)+"\xd2\x02\x26\x00"+call(3)+w.Add+w.Const(4)+"\x25\x00\xd1"+w.Add+"\xfc\x10\x00"+w.Add),
		f("numbers", "\x44"+lure+"\xfc\x02\x43"+lure[:4]+"\xbc"+w.Get(0)+"\x1c\x01\x7f\xc0"+
			w.Const64(-1<<63)+wrap+w.Add+w.Const(0)+w.MemoryGrow+"\x3f\x00"+w.Add+w.Add),
	}, Sections: map[byte]string{
		sectionTable:  w.Vector(w.Funcref + "\x00\x05"),
		sectionGlobal: w.Vector(w.I32+"\x01"+w.Const(0)+w.End, w.Funcref+"\x00\xd2\x01"+w.End, w.V128+"\x00"+vector+w.End),
		sectionStart:  w.U(3),
		sectionElement: w.Vector(
			"\x00"+w.Const(0)+w.End+w.Vector(w.U(1)),
			"\x05"+w.Funcref+w.Vector("\xd2\x02"+w.End, "\xd0\x70"+w.End),
			"\x02\x00"+w.Const(1)+w.End+"\x00"+w.Vector(w.U(2)),
			"\x03\x00"+w.Vector(w.U(2))),
		sectionDataCount: w.U(2),
		sectionData:      w.Vector("\x00"+w.Const(8)+w.End+w.Sized(lure), "\x01"+w.Sized(lure)),
	}}
}

func TestFeaturesComputeTheSame(t *testing.T) {
	m := features()
	before := start(t, wazero.NewRuntimeConfig(), m.Bytes())
	after := start(t, wazero.NewRuntimeConfig(), mustRewrite(t, m.Bytes(), true))
	after.slice = 0 // so that every charge calls the host, with whatever is on the stack
	for _, f := range m.Funcs {
		if f.Name == "" || f.From != "" {
			continue
		}
		for _, arg := range []uint64{0, 3, 2000} {
			want, wantErr := before.call(f.Name, arg)
			got, err := after.call(f.Name, arg)
			if err != nil || wantErr != nil || uint32(got[0]) != uint32(want[0]) {
				t.Errorf("%s(%d): got %v, %v; want %v, %v", f.Name, arg, got, err, want, wantErr)
			}
		}
	}
}

func TestBulkInstructionsPayByLength(t *testing.T) {
	const length = 60_000
	for name, code := range map[string]string{
		"memory.fill": w.Const(0) + w.Const(0) + w.Get(0) + w.MemoryFill,
		"memory.copy": w.Const(0) + w.Const(1) + w.Const(length) + w.MemoryCopy,
		"memory.init": w.Const(0) + w.Const(0) + w.Get(0) + "\xfc\x08\x00\x00",
		"table.fill":  w.Const(0) + "\xd0\x70" + w.Get(0) + "\xfc\x11\x00",
		"table.copy":  w.Const(0) + w.Const(0) + w.Get(0) + "\xfc\x0e\x00\x00",
		"table.init":  w.Const(0) + w.Const(0) + w.Get(0) + "\xfc\x0c\x00\x00",
		"table.grow":  "\xd0\x70" + w.Get(0) + "\xfc\x0f\x00" + w.Drop,
		"short ones":  strings.Repeat(w.Const(0)+w.Const(0)+w.Const(1000)+w.MemoryFill, length/1000),
	} {
		m := w.Module{Pages: 1, Funcs: []w.Func{{Name: "f", Params: w.I32, Code: code}}, Sections: map[byte]string{
			sectionTable:     w.Vector(w.Funcref + "\x00" + w.U(length)),
			sectionElement:   w.Vector("\x01\x00" + repeated(length, "\x00")),
			sectionDataCount: w.U(1),
			sectionData:      w.Vector("\x01" + repeated(length, "x")),
		}}
		g := start(t, wazero.NewRuntimeConfig(), mustRewrite(t, m.Bytes(), true))
		g.slice = 0
		if _, err := g.call("f", length); err != nil || g.burnt < length/2 {
			t.Errorf("%s burnt %d: %v", name, g.burnt, err)
		}
	}
}

func TestTablesStopGrowingAtTheLimit(t *testing.T) {
	m := w.Module{
		Funcs:    []w.Func{{Name: "grow", Params: w.I32, Results: w.I32, Code: "\xd0\x70" + w.Get(0) + "\xfc\x0f\x00"}},
		Sections: map[byte]string{sectionTable: w.Vector(w.Funcref + "\x00\x01")},
	}
	g := start(t, wazero.NewRuntimeConfig(), mustRewrite(t, m.Bytes(), true))
	for _, c := range [][2]int32{{limit.TableEntries - 1, 1}, {1, -1}} {
		if got, err := g.call("grow", uint64(c[0])); err != nil || int32(got[0]) != c[1] {
			t.Errorf("growing by %d gave %v, %v", c[0], got, err)
		}
	}
}

func TestRefFuncTakesNoHostMemory(t *testing.T) {
	m := body(w.Loop + w.Const(0) + "\xd2\x00\x26\x00" + w.Br(0) + w.End)
	m.Sections = map[byte]string{sectionTable: w.Vector(w.Funcref + "\x00\x01")}
	g := start(t, wazero.NewRuntimeConfig(), mustRewrite(t, m.Bytes(), true))
	g.budget = 10_000_000
	var err error
	if n := allocated(func() { _, err = g.call("f") }); n > 1<<20 || !errors.Is(err, errSpent) {
		t.Errorf("allocated %d bytes, then %v", n, err)
	}
}

// wazero would read this v128.const as a one-byte opcode and an unreachable, and its value as code.
func TestAPaddedOpcodeHidesNoCode(t *testing.T) {
	hidden := w.End + w.Loop + w.Br(0) + w.End + w.Block + strings.Repeat("\x01", 8)
	m := body(w.Block + w.Br(0) + "\xfd\x8c\x00" + hidden + w.Drop + w.End)
	if out := string(mustRewrite(t, m.Bytes(), true)); !strings.Contains(out, "\xfd\x0c"+hidden) {
		t.Errorf("the opcode is still padded: %q", out)
	}
}

func TestCustomSectionsAreDropped(t *testing.T) {
	for _, name := range []string{"name", ".debug_info"} {
		m := only(sectionCustom, w.Sized(name)+"\x01\x05\xff\xff\xff\xff\x0f")
		if out := mustRewrite(t, m.Bytes(), true); strings.Contains(string(out), name) {
			t.Errorf("%s is still there", name)
		}
	}
}

func body(code string) w.Module { return w.Module{Funcs: []w.Func{{Name: "f", Code: code}}} }

func only(section byte, contents string) w.Module {
	return w.Module{Sections: map[byte]string{section: contents}}
}

func repeated(n int, entry string) string { return w.U(n) + strings.Repeat(entry, n) }

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func rawBody(code string) w.Module {
	m := body("")
	m.Sections = map[byte]string{sectionCode: w.Vector(w.Sized(code))}
	return m
}

type refusal struct {
	wasm []byte
	want string
}

func refusals() []refusal {
	const huge = "\xff\xff\xff\xff\x0f"
	list := []refusal{
		{nil, "not Wasm"},
		{[]byte("(module (func))"), "not Wasm"},
		{[]byte("\x00asm\x02\x00\x00\x00"), "not Wasm of version 1"},
		{[]byte("\x00asm\x0d\x00\x01\x00"), "component"},
		{[]byte(header + "\x01" + huge), "ends too soon"},
		{[]byte(header + "\x05\x01\x00\x01\x01\x00"), "out of order"},
	}
	add := func(m w.Module, want string) { list = append(list, refusal{m.Bytes(), want}) }
	for _, id := range slices.DeleteFunc(slices.Clone(sectionOrder), func(id byte) bool { return id == sectionStart }) {
		add(only(id, huge), "too big")
	}
	add(only(sectionFunction, w.U(100_000)), "holds fewer")
	add(only(sectionType, "\x01\x60"+huge), "too big")
	add(only(sectionType, "\x00\x00"), "longer than its contents")
	add(only(sectionImport, "\x01"+huge), "ends too soon")
	add(only(sectionImport, w.Vector(w.Sized("env")+w.Sized("memory")+"\x02\x00\x01")), `not offered: "memory" from "env"`)
	add(only(sectionElement, "\x01\x01\x00"+huge), "too big")
	add(only(sectionData, "\x01\x01"+huge), "ends too soon")
	add(only(sectionMemory, "\x01\x03\x01\x01"), "unsupported kind of memory")
	add(only(13, "\x00"), "unsupported section")
	add(only(sectionCode, w.Vector(w.Sized("\x00\x0b"))), "no function")
	add(rawBody("\x02"+huge+w.I32+huge+w.I32+w.End), "too big")
	add(rawBody("\x00"+w.End+w.End), "code follows")
	add(rawBody("\x00"+w.Block+w.End), "ends too soon")
	add(body("\x0e"+huge), "too big")
	for _, code := range []string{"\x06\x40", "\x12\x00", "\xfe\x03\x00", "\xfc\x12", "\xfd\x80\x02", "\xfd\x9a\x01", "\xf0\x40",
		"\x3f\x01"} {
		add(body(code), "unsupported")
	}

	// Ways to the counter and to the refuel function.
	add(body(w.Const64(1<<60)+"\x24\x00"), "there is no global 0")
	add(only(sectionExport, w.Vector(w.Sized("g")+"\x03\x00")), "there is no global 0")
	add(only(sectionGlobal, w.Vector(w.I64+"\x00\x23\x01"+w.End)), "unsupported constant")
	add(body(w.Call(1)), "there is no function 1")
	add(body("\xd2\x01"), "there is no function 1")
	add(only(sectionStart, w.U(0)), "there is no function 0")
	add(w.Module{Funcs: []w.Func{{From: RefuelModule, Name: RefuelName, Params: w.I64, Results: w.I64}}}, "not offered")
	return list
}

func TestRefusals(t *testing.T) {
	for _, c := range refusals() {
		var err error
		n := allocated(func() { _, err = Rewrite(c.wasm) })
		if err == nil || !strings.Contains(err.Error(), c.want) || n > 1<<20 {
			t.Errorf("%q: allocated %d bytes and got %v, want %s", c.wasm, n, err, c.want)
		}
	}
}

func TestLimits(t *testing.T) {
	// Each br_if is an edge, and the entry is another.
	work := func(functions, edges int) w.Module {
		code := w.Sized(w.Vector(w.U(4096)+w.I32) + strings.Repeat(w.Const(0)+w.BrIf(0), edges-1) + w.End)
		m := body("")
		m.Sections = map[byte]string{sectionFunction: repeated(functions, "\x00"), sectionCode: repeated(functions, code)}
		return m
	}
	for what, c := range map[string]struct {
		most   int
		module func(n int) w.Module
	}{
		"types":   {limit.ModuleDeclarations, func(n int) w.Module { return only(sectionType, repeated(n, "\x60\x00\x00")) }},
		"globals": {limit.ModuleDeclarations, func(n int) w.Module { return only(sectionGlobal, repeated(n, "\x7f\x00\x41\x00\x0b")) }},
		"parameters": {limit.FunctionValues, func(n int) w.Module {
			return w.Module{Funcs: []w.Func{{Params: strings.Repeat(w.I32, n)}}}
		}},
		"data segments": {limit.ModuleEntries, func(n int) w.Module { return only(sectionData, repeated(n, "\x01\x00")) }},
		"locals":        {limit.FunctionLocals, func(n int) w.Module { return rawBody(w.Vector(w.U(n)+w.I32) + w.End) }},
		"bytes":         {limit.FunctionBytes, func(n int) w.Module { return body(strings.Repeat("\x01", n-2)) }},
		"nested blocks": {limit.FunctionNesting,
			func(n int) w.Module { return body(strings.Repeat(w.Block, n) + strings.Repeat(w.End, n)) }},
		"tables": {limit.Tables, func(n int) w.Module { return only(sectionTable, repeated(n, "\x70\x00\x00")) }},
		"table entries": {limit.TableEntries,
			func(n int) w.Module { return only(sectionTable, w.Vector("\x70\x00\x01", "\x70\x00"+w.U(n-1))) }},
		"pages of memory": {limit.GuestMemory / bytecode.PageBytes, func(n int) w.Module { return w.Module{Pages: n} }},
		"compiler work":   {limit.FunctionWork / 4096, func(n int) w.Module { return work(1, n) }},
		"of compiler":     {limit.ModuleWork / limit.FunctionWork, func(n int) w.Module { return work(n, limit.FunctionWork/4096) }},
	} {
		if _, err := Rewrite(c.module(c.most).Bytes()); err != nil {
			t.Errorf("%s, at the limit: %v", what, err)
		}
		_, err := Rewrite(c.module(c.most + 1).Bytes())
		if err == nil || !strings.Contains(err.Error(), "too big") || !strings.Contains(err.Error(), what) {
			t.Errorf("%s, past the limit: %v", what, err)
		}
	}
}

func FuzzRewrite(f *testing.F) {
	f.Add(features().Bytes())
	for seed := range uint64(20) {
		f.Add(w.Module{Pages: 1, Funcs: []w.Func{randomDispatcher(seed, "f")}}.Bytes())
	}
	for _, c := range refusals() {
		f.Add(c.wasm)
	}
	f.Fuzz(func(t *testing.T, wasm []byte) {
		var m *Module
		var err error
		if n := allocated(func() { m, err = Rewrite(wasm) }); n > 1<<20+uint64(len(wasm))<<12 {
			t.Fatalf("allocated %d bytes for %d", n, len(wasm))
		}
		if err != nil {
			return
		}
		// Whatever is accepted reaches wazero, which must survive it.
		outputErr := errors.Join(validate(m.Wasm), validate(m.Outline))
		if outputErr != nil && validate(withoutCustomSections(wasm)) == nil {
			t.Fatalf("valid input gave invalid output: %v", outputErr)
		}
	})
}

func validate(wasm []byte) (err error) {
	ctx := context.Background()
	r := wazero.NewRuntime(ctx)
	defer func() {
		if recover() != nil { // as the sandbox does
			err = errors.New("wazero panicked")
		}
		err = errors.Join(err, r.Close(ctx))
	}()
	_, err = r.CompileModule(ctx, wasm)
	return err
}

// withoutCustomSections keeps wazero from allocating by the counts in a name section.
func withoutCustomSections(wasm []byte) []byte {
	out := []byte(header)
	for r := (&reader{buf: wasm, pos: len(header)}); r.more(); {
		if id, contents := r.byte(), r.sized(); id != sectionCustom {
			out = appendSized(append(out, id), contents)
		}
	}
	return out
}
