package rewrite

import "github.com/wasmark/wasmark/host/internal/wasm/bytecode"

// Go's compiler copies and clears each struct with a bulk instruction, for which wazero calls a function. The short ones are
// replaced, as a body is encoded, by loads and stores of vectors. They cost the same fuel. docs/performance.md has the gain.

const vectorBytes, mostCopiedBytes = 16, 128

// shortCopyAt returns the length of the short copy or clearing that code begins with, and how many instructions it has.
// That number is 0 if there is none.
func shortCopyAt(code []bytecode.Instr) (length uint32, instructions int) {
	bulk := uint32(miscMemoryCopy)
	if len(code) > 2 && code[0].Op == bytecode.I32Const && code[0].Arg == 0 && code[2].Op == bytecode.Misc {
		bulk, code, instructions = miscMemoryFill, code[1:], 1
	}
	if len(code) < 2 || code[0].Op != bytecode.I32Const || code[1].Op != bytecode.Misc || code[1].Arg != bulk ||
		code[0].Arg < vectorBytes || code[0].Arg > mostCopiedBytes {
		return 0, 0
	}
	return code[0].Arg, instructions + 2
}

// appendShortCopy loads everything before it stores, because the two places may overlap. It stores the last vector first, so that
// it traps before it has written anything, as the bulk instruction does.
func (s *scratch) appendShortCopy(dst []byte, length uint32, clears bool) []byte {
	to, from := s.i32[0], s.i32[1]
	if !clears {
		dst = appendU32(append(dst, bytecode.LocalSet), from)
	}
	dst = appendU32(append(dst, bytecode.LocalSet), to)
	vectors := (length + vectorBytes - 1) / vectorBytes
	offset := func(vector uint32) uint32 { return min(vector*vectorBytes, length-vectorBytes) }
	for v := range vectors {
		dst = appendU32(append(dst, bytecode.LocalGet), to)
		if clears {
			dst = append(append(dst, bytecode.Vector, vectorConst), make([]byte, vectorBytes)...)
		} else {
			dst = appendU32(append(dst, bytecode.LocalGet), from)
			dst = appendU32(append(dst, bytecode.Vector, vectorLoad, 0), offset(v))
		}
	}
	for v := range vectors {
		dst = appendU32(append(dst, bytecode.Vector, vectorStore, 0), offset(vectors-1-v))
	}
	return dst
}
