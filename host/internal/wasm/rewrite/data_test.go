package rewrite

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"

	w "github.com/wasmark/wasmark/host/internal/wasm/rewrite/wasmtest"
)

func dataSegment(address int, contents string) string {
	return "\x00" + w.Const(address) + w.End + w.Sized(contents)
}

func withData(segments ...string) []byte {
	return w.Module{Pages: 1, Sections: map[byte]string{sectionData: w.Vector(segments...)}}.Bytes()
}

func TestJoinedDataFillsTheSameMemory(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	joins := 0
	for round := range 200 {
		var segments []string
		address := 0
		for i := range 1 + random.IntN(8) {
			address = max(0, address+random.IntN(2*maxDataGap)-round%2*8) // in odd rounds some go back over earlier ones
			contents := strings.Repeat(string(rune('a'+i)), random.IntN(12))
			segments = append(segments, dataSegment(address, contents))
			address += len(contents)
		}
		random.Shuffle(len(segments), func(i, j int) { segments[i], segments[j] = segments[j], segments[i] })
		wasm := withData(segments...)
		memory := func(wasm []byte) []byte {
			filled, _ := start(t, wazero.NewRuntimeConfigInterpreter(), wasm).Memory().Read(0, 1<<10)
			return filled
		}
		if got, want := memory(mustRewrite(t, wasm, false)), memory(wasm); !bytes.Equal(got, want) {
			t.Fatalf("the segments %q fill the memory with %q", segments, got)
		}
		data := section{number: len(segments), body: []byte(strings.Join(segments, ""))}
		joinData(&data)
		joins += len(segments) - data.number
	}
	if joins < 100 {
		t.Errorf("only %d segments were joined", joins)
	}
}
