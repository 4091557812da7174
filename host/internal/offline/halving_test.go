package offline

import (
	"bytes"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/wasmark/wasmark/abi"
)

// echo answers with the request, and fails on one that holds "fail".
type echo struct{ calls atomic.Int64 }

var errEcho = errors.New("failed")

func (e *echo) Call(_ abi.Op, request, reply []byte) ([]byte, error) {
	if e.calls.Add(1); bytes.Contains(request, []byte("fail")) {
		return reply, errEcho
	}
	return append(reply, request...), nil
}

func TestHalvingKeepsRepliesInOrder(t *testing.T) {
	var many []byte
	for i := 0; len(many) < halvedBytes; i++ {
		many = abi.AppendFrame(many, fmt.Sprint(i))
	}
	for name, c := range map[string]struct {
		request []byte
		calls   int64
		err     error
	}{
		"small":             {abi.AppendFrame(abi.AppendFrame(nil, "a"), "b"), 1, nil},
		"one large item":    {abi.AppendFrame(nil, make([]byte, halvedBytes)), 1, nil},
		"many items":        {many, 2, nil},
		"second half fails": {abi.AppendFrame(bytes.Clone(many), "fail"), 2, errEcho},
	} {
		plugin := &echo{}
		got, err := (&halving{Plugin: plugin}).Call(abi.OpAdd, c.request, []byte("before"))
		want := []byte("before")
		if c.err == nil {
			want = append(want, c.request...)
		}
		if !errors.Is(err, c.err) || !bytes.Equal(got, want) || plugin.calls.Load() != c.calls {
			t.Errorf("%s: %d bytes in %d calls, %v", name, len(got), plugin.calls.Load(), err)
		}
	}
}
