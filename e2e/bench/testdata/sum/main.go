// Sum counts and sums the benchmarks' events as a user's plugin would, with the
// Go SDK. It never returns from an event whose value is negative.
package main

import (
	"cmp"
	"errors"

	"github.com/wasmark/wasmark/sdk"
	"github.com/wasmark/wasmark/sdk/field"
)

type config struct{}

type sum struct {
	N     int64 `json:"n"`
	Total int64 `json:"total"`
}

var (
	record         field.Reader
	ts, key, value = record.Field("ts"), record.Field("key"), record.Field("value")
)

func extract(_ *config, r *sdk.Record, out *sdk.Emitter[int64]) error {
	bad := record.Read(r.Payload)
	t, noTime := ts.Time(nil)
	name, noKey := key.Text()
	v, whole := value.Int()
	if !whole {
		return errors.New("the value is not a whole number")
	}
	if v < 0 {
		println("spinning")
		for {
		}
	}
	out.Event(t, string(name), v)
	return cmp.Or(bad, noTime, noKey)
}

func init() {
	sdk.Register(sdk.Plugin[config, int64, sum]{
		Name:    "sum",
		Extract: extract,
		Add:     func(_ *config, s *sum, e sdk.Event[int64]) { s.N, s.Total = s.N+1, s.Total+e.Value },
		Finish:  func(_ *config, s *sum, _ sdk.Window) any { return s },
	})
}

func main() {}
