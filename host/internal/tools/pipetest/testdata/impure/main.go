// Impure counts records that are "SECONDS", and breaks the rules of a plugin in the way that its config names.
package main

import (
	"strconv"

	"github.com/wasmark/wasmark/sdk"
)

type config struct {
	Sin string `json:"sin"`
}

type tally struct{ N, Extra int }

var extracted, seenAtFinish int

func init() {
	sdk.Register(sdk.Plugin[config, int, tally]{
		Name: "impure",
		Extract: func(c *config, r *sdk.Record, out *sdk.Emitter[int]) error {
			seconds, err := strconv.ParseInt(string(r.Payload), 10, 64)
			extracted++
			seenAtFinish++
			out.Event(seconds*1e9, "", extracted)
			return err
		},
		Add: func(c *config, t *tally, e sdk.Event[int]) {
			t.N++
			if c.Sin == "numbers records" {
				t.Extra = e.Value
			}
		},
		Finish: func(c *config, t *tally, _ sdk.Window) any {
			if c.Sin == "peeks ahead" {
				t.Extra = seenAtFinish
			}
			return map[string]int{"n": t.N, "extra": t.Extra}
		},
	})
}

func main() {}
