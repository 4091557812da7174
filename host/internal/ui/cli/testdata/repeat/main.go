// Repeat reads lines of "SECONDS KEY N" as N events, and counts them. It has no
// merge, and fails on the window of the key "boom".
package main

import (
	"fmt"

	"github.com/wasmark/wasmark/sdk"
)

type config struct{}

func init() {
	sdk.Register(sdk.Plugin[config, bool, int]{
		Name: "repeat",
		Extract: func(_ *config, r *sdk.Record, out *sdk.Emitter[bool]) error {
			var (
				seconds, n int64
				key        string
			)
			_, err := fmt.Sscan(string(r.Payload), &seconds, &key, &n)
			for range n {
				out.Event(seconds*1e9, key, true)
			}
			return err
		},
		Add: func(_ *config, n *int, _ sdk.Event[bool]) { *n++ },
		Finish: func(_ *config, n *int, w sdk.Window) any {
			if string(w.Key) == "boom" {
				panic("no result for this key")
			}
			return *n
		},
	})
}

func main() {}
