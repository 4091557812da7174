// Scaled counts records that are a time in seconds, each for the config's scale.
// It migrates to another scale, unless that is 0.
package main

import (
	"encoding/json"
	"errors"
	"strconv"

	"github.com/wasmark/wasmark/sdk"
)

type config struct {
	Scale int `json:"scale"`
}

func init() {
	sdk.Register(sdk.Plugin[config, bool, int]{
		Name: "scaled",
		Extract: func(_ *config, r *sdk.Record, out *sdk.Emitter[bool]) error {
			seconds, err := strconv.ParseInt(string(r.Payload), 10, 64)
			out.Event(seconds*1e9, "", true)
			return err
		},
		Add:    func(c *config, n *int, _ sdk.Event[bool]) { *n += c.Scale },
		Finish: func(_ *config, n *int, _ sdk.Window) any { return map[string]int{"n": *n} },
		Migrate: func(c *config, n *int, old *sdk.Old) error {
			var was config
			if c.Scale == 0 {
				return errors.New("nothing scales to 0")
			}
			err := errors.Join(json.Unmarshal(old.Config, &was), old.Decode(n))
			*n = *n / was.Scale * c.Scale
			return err
		},
	})
}

func main() {}
