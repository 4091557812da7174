// This plugin counts the distinct users of each page.
package main

import (
	"cmp"
	"maps"

	"github.com/wasmark/wasmark/sdk"
	"github.com/wasmark/wasmark/sdk/field"
)

type config struct{}
type users = map[string]bool

var view field.Reader
var at, page, user = view.Field("at"), view.Field("page"), view.Field("user")

func extract(_ *config, r *sdk.Record, out *sdk.Emitter[string]) error {
	bad := view.Read(r.Payload)
	t, noTime := at.Time(nil)
	key, noPage := page.Text()
	name, noUser := user.Text()
	out.Event(t, string(key), string(name))
	return cmp.Or(bad, noTime, noPage, noUser) // an error drops the event
}

var plugin = sdk.Plugin[config, string, users]{
	Name:    "visitors",
	Extract: extract,
	Add:     func(_ *config, u *users, e sdk.Event[string]) { (*u)[e.Value] = true },
	Merge:   func(_ *config, u, later *users) { maps.Copy(*u, *later) },
	Finish:  func(_ *config, u *users, _ sdk.Window) any { return len(*u) },
	Hold:    true, // Finish only reads, so a large set can stay decoded between early results
}

func init() { sdk.Register(plugin) }
func main() {}
