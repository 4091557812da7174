package stored

import (
	"bytes"
	"errors"
	"hash/crc32"
	"reflect"
	"testing"

	"github.com/klauspost/compress/s2"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/store"
)

func sampleCheckpoint(tb testing.TB) (*Checkpoint, []byte) {
	tb.Helper()
	c := &Checkpoint{
		Identity: "identity", Generation: 2, Rules: engine.NewestRules, Spec: "name: p", Bindings: []Binding{{Created: 1, Origin: 2}},
		Position: InputPosition{Cursors: []Cursor{{Seq: 3, Count: 2, Time: 4}}, Clock: 5}, OutputDigest: OutputDigest{Outputs: 6, Hash: 7},
		Pending: []Pending{{Subject: []byte("\xff"), Data: []byte{0}}}, Engine: []byte("snapshot"), Tail: []byte("tail"),
		Segments: []Segment{{Object: store.Object{Name: "s", Chunks: 3, First: 8}, Blocks: []Block{{LastGroup: 9}}, Bytes: 10, Expires: 11}},
	}
	data, err := c.Encode()
	if err != nil {
		tb.Fatal(err)
	}
	return c, data
}

// frame wraps a block in the stored form, with a correct checksum.
func frame(version uint16, block []byte) []byte {
	data := append(le.AppendUint16([]byte(checkpointMagic), version), block...)
	return le.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

func TestACheckpointDecodesOnlyIfItIsWhole(t *testing.T) {
	want, data := sampleCheckpoint(t)
	if got, err := DecodeCheckpoint(data); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
	for i := range data {
		flipped := bytes.Clone(data)
		flipped[i] ^= 1
		for _, damaged := range [][]byte{data[:i], flipped} {
			if _, err := DecodeCheckpoint(damaged); !errors.Is(err, ErrDamaged) {
				t.Fatalf("damage at byte %d gives %v", i, err)
			}
		}
	}
}

// A damaged checkpoint is skipped for an older one. One from a newer release must stop the pipeline instead.
func TestACheckpointOfANewerReleaseIsFatal(t *testing.T) {
	newerRules, err := (&Checkpoint{Rules: engine.NewestRules + 1}).Encode()
	if err != nil {
		t.Fatal(err)
	}
	for _, data := range [][]byte{frame(CheckpointVersion+1, nil), newerRules} {
		if _, err := DecodeCheckpoint(data); fatal.As(err) == nil || errors.Is(err, ErrDamaged) {
			t.Errorf("got %v", err)
		}
	}
}

// The input is tried as each layer of the stored form, because the fuzzer would never guess a checksum.
func FuzzDecodeCheckpoint(f *testing.F) {
	_, data := sampleCheckpoint(f)
	block := data[frameHeadBytes : len(data)-4]
	plain, err := s2.Decode(nil, block)
	if err != nil {
		f.Fatal(err)
	}
	for _, seed := range [][]byte{nil, data, block, plain, plain[:10]} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		layers := [][]byte{input, frame(CheckpointVersion, s2.Encode(nil, input))}
		if size, _ := s2.DecodedLen(input); size < 1<<20 { // a block may claim gigabytes, which S2 would allocate
			layers = append(layers, frame(CheckpointVersion, input))
		}
		for _, data := range layers {
			c, err := DecodeCheckpoint(data)
			if err != nil {
				if !errors.Is(err, ErrDamaged) && fatal.As(err) == nil {
					t.Fatalf("the error is neither damage nor fatal: %v", err)
				}
				continue
			}
			if c.Whole {
				continue
			}
			encoded, err := c.Encode()
			if err != nil {
				t.Fatal(err)
			}
			again, err := DecodeCheckpoint(encoded)
			if err != nil || !bytes.Equal(store.Encode(again), store.Encode(c)) || !bytes.Equal(again.Engine, c.Engine) ||
				!bytes.Equal(again.Tail, c.Tail) {
				t.Fatalf("%+v came back as %+v, %v", c, again, err)
			}
		}
	})
}
