package main

import (
	"maps"
	"testing"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/sdktest"
)

func TestCountsDistinctUsers(t *testing.T) {
	host, err := sdktest.Open(plugin.Instance(), `{}`, abi.SettingUntimed)
	if err != nil {
		t.Fatal(err)
	}
	got, err := host.Results(
		`{"at": 1, "page": "/", "user": "ann"}`,
		`{"at": 2, "page": "/", "user": "bo"}`,
		`{"at": 3, "page": "/", "user": "ann"}`,
		`{"at": 4, "page": "/cart", "user": "bo"}`,
	)
	if want := map[string]string{"/": "2", "/cart": "1"}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
	if _, err := host.Results(`{"at": 5, "page": "/"}`); err == nil {
		t.Error("a view without a user was not rejected")
	}
}
