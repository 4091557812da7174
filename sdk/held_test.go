package sdk_test

import (
	"strings"
	"testing"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk"
	"github.com/wasmark/wasmark/sdk/sdktest"
)

func TestHoldIsAPromiseThatResultsChecks(t *testing.T) {
	type names = map[string]bool
	count := func(_ *struct{}, n *names, _ sdk.Window) any { return len(*n) }
	countAndClear := func(_ *struct{}, n *names, _ sdk.Window) any {
		defer clear(*n)
		return len(*n)
	}
	for _, c := range []struct {
		name          string
		hold, refused bool
		finish        func(*struct{}, *names, sdk.Window) any
	}{
		{"held", true, false, count},
		{"changed by Finish, and not held", false, false, countAndClear},
		{"changed by Finish, and held", true, true, countAndClear},
	} {
		plugin := sdk.Plugin[struct{}, string, names]{
			Name: "names", Hold: c.hold, Finish: c.finish,
			Extract: func(_ *struct{}, r *sdk.Record, out *sdk.Emitter[string]) error {
				out.Event(1, "key", string(r.Payload))
				return nil
			},
			Add: func(_ *struct{}, n *names, e sdk.Event[string]) { (*n)[e.Value] = true },
		}
		host, err := sdktest.Open(plugin.Instance(), `{}`, abi.SettingUntimed)
		if err != nil {
			t.Fatal(err)
		}
		got, err := host.Results("ann", "bo", "ann")
		if c.refused && (err == nil || !strings.Contains(err.Error(), "do not set Hold")) || !c.refused && got["key"] != "2" {
			t.Errorf("%s: got %v and the error %v", c.name, got, err)
		}
	}
}
