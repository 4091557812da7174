package sdk_test

import (
	"errors"
	"maps"
	"testing"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk"
	"github.com/wasmark/wasmark/sdk/sdktest"
)

func TestOneRowCanHaveTheKeyOfTheNext(t *testing.T) {
	plugin := sdk.Plugin[struct{}, int, int]{
		Name: "regions",
		Extract: func(_ *struct{}, r *sdk.Record, out *sdk.Emitter[int]) error {
			region := out.Lookup("regions", string(out.Lookup("shops", string(r.Payload))))
			if region == nil {
				return errors.New("no region")
			}
			out.Event(0, string(region), 1)
			return nil
		},
		Add:    func(_ *struct{}, n *int, e sdk.Event[int]) { *n += e.Value },
		Finish: func(_ *struct{}, n *int, _ sdk.Window) any { return *n },
	}
	host, err := sdktest.Open(plugin.Instance(), `{}`, abi.SettingUntimed)
	if err != nil {
		t.Fatal(err)
	}
	host.Tables = map[string]map[string]string{"shops": {"a": "1", "b": "1", "c": "2"}, "regions": {"1": "10"}}
	if got, err := host.Results("a", "b"); err != nil || !maps.Equal(got, map[string]string{"10": "2"}) {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := host.Results("c"); err == nil {
		t.Error("a shop without a region was not rejected")
	}
}
