package service

import (
	"encoding/json"
	"testing"

	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/stored"
)

func TestAStoredRecordLosesNoFieldInTheGraphsTypes(t *testing.T) {
	const text = `{"version":1,"import":{"origin":"dbt","name":"shop","nodes":[{"id":"i","type":"table","cluster":"c","name":"n",` +
		`"origin":"o","description":"d","owner":"w","contact":"t","labels":{"a":"b"},"subjects":["s"],"cadence":"batch",` +
		`"write_mode":"append","freshness_ns":1,"properties":{"p":"q"},"key":"k","code":"select","reads":["r"],"writes":["x"],` +
		`"fed_by":["f"],"dbt":{"fqn":["shop"],"path":"p","patch_path":"y","group":"g","access":"public","version":"old",` +
		`"config":{"k":["v"]}}}]},` +
		`"run":{"id":"1","time":"2026-01-01T00:00:00Z","completed":"2026-01-02T00:00:00Z","failure":"f"},` +
		`"figures":{"throughput":1.5,"latency_ns":2,"backlog":3,"last_active":"2026-01-03T00:00:00Z"}}`
	var read stored.LineageRecord
	if err := json.Unmarshal([]byte(text), &read); err != nil {
		t.Fatal(err)
	}
	if got := string(store.Encode(recordFromStored(&read).toStored())); got != text {
		t.Errorf("got  %s\nwant %s", got, text)
	}
}
