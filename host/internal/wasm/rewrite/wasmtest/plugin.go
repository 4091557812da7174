package wasmtest

import (
	"slices"
	"strings"

	"github.com/wasmark/wasmark/abi"
)

// Plugin is a hand-built plugin, whose extract runs the given code and then gives
// one empty reply. The given functions come first.
func Plugin(extract string, first ...Func) Module {
	return PluginDescribed(abi.Description{Version: abi.Version, Name: []byte("tiny")}, extract, first...)
}

// PluginDescribed is Plugin with a description of its own.
func PluginDescribed(d abi.Description, extract string, first ...Func) Module {
	var data []byte
	op := func(name abi.Op, code string, body []byte) Func {
		start := len(data)
		data = (&abi.Reply{Body: body}).Append(data)
		code += Const64(int64(start)<<32 | int64(len(data)-start))
		return Func{Name: string(name), Params: I32 + I32 + I32, Results: I64, Code: code}
	}
	funcs := slices.Concat(first, []Func{
		{Name: abi.ExportMarker},
		{Name: abi.ExportBuffer, Params: I32, Results: I32, Code: Const(1024)},
		op(abi.OpDescribe, "", d.Append(nil)),
		op(abi.OpConfigure, "", (&abi.Configured{}).Append(nil)),
		op(abi.OpRelease, "", nil),
		op(abi.OpAdd, "", nil),
		op(abi.OpFinish, "", nil),
		op(abi.OpExtract, extract, nil),
	})
	segment := "\x00" + Const(0) + End + Sized(string(data))
	return Module{Funcs: funcs, Pages: 16, Sections: map[byte]string{11: Vector(segment)}}
}

// Forever repeats code without end.
func Forever(code string) string { return Loop + code + Br(0) + End }

// CallTree is 64 functions from index first on, each of which calls the next twice.
func CallTree(first int) (funcs []Func) {
	for i := range 63 {
		funcs = append(funcs, Func{Code: strings.Repeat(Call(first+i+1), 2)})
	}
	return append(funcs, Func{})
}

// TableGrower is a plugin whose extract grows a table until it may not, and then traps.
func TableGrower() Module {
	m := Plugin(Forever("\xd0\x70" + Const(1000) + "\xfc\x0f\x00" + Const(1) + Add + Eqz + If + Unreachable + End))
	m.Sections[4] = Vector(Funcref + "\x00\x00")
	return m
}
