// Talkative adds up the field "amount" for each "shop", times the config's scale. It uses every optional part of the
// interface. Its config names no field, so the host cannot guess them.
package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk"
	"github.com/wasmark/wasmark/sdk/field"
)

type config struct {
	Scale int    `json:"scale"`
	Note  string `json:"note"` // a ? in it is a fault, and a ! a doubt
}

// unlucky is the scale to which Diff agrees, and Migrate then fails.
const unlucky = 13

var sale field.Reader
var at, shop, amount = sale.Field("at"), sale.Field("shop"), sale.Field("amount")

func configure(c *config, setup *sdk.Setup) error {
	if i := strings.IndexByte(c.Note, '?'); i >= 0 {
		return (&sdk.ConfigError{Pointer: "/note", Message: "remove the question mark"}).At(i + 1)
	}
	if strings.Contains(c.Note, "!") {
		setup.Warn("/note", "the note is loud\x1b")
	}
	setup.Fingerprint = fmt.Sprint(c.Scale)
	setup.Fields = map[string]abi.Use{"at": abi.UseNumber, "shop": abi.UseText | abi.UsePartition, "amount": abi.UseNumber}
	return nil
}

func extract(c *config, r *sdk.Record, out *sdk.Emitter[float64]) error {
	bad := sale.Read(r.Payload)
	t, noTime := at.Time(nil)
	key, noShop := shop.Text()
	value, noAmount := amount.Float()
	out.Partition = string(key)
	out.Event(t, string(key), value*float64(c.Scale))
	return cmp.Or(bad, noTime, noShop, noAmount)
}

// factor returns how many times the old scale goes into the new.
func factor(c *config, old *sdk.Old) (int, error) {
	var was config
	if err := json.Unmarshal(old.Config, &was); err != nil {
		return 0, err
	}
	if c.Scale%was.Scale != 0 {
		return 0, fmt.Errorf("%d is not a multiple of %d", c.Scale, was.Scale)
	}
	return c.Scale / was.Scale, nil
}

func diff(c *config, old *sdk.Old) ([]string, error) {
	n, err := factor(c, old)
	return []string{fmt.Sprintf("Sums are multiplied by %d.", n)}, err
}

func migrate(c *config, sum *float64, old *sdk.Old) error {
	if c.Scale == unlucky {
		return errors.New("that scale is unlucky")
	}
	n, err := factor(c, old)
	err = cmp.Or(err, old.Decode(sum))
	*sum *= float64(n)
	return err
}

func init() {
	sdk.Register(sdk.Plugin[config, float64, float64]{
		Name: "talkative", Configure: configure, Extract: extract, Migrate: migrate, Diff: diff,
		Add:    func(_ *config, sum *float64, e sdk.Event[float64]) { *sum += e.Value },
		Finish: func(_ *config, sum *float64, _ sdk.Window) any { return map[string]float64{"n": *sum} },
	})
}

func main() {}
