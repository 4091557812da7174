package settings

import (
	"strings"
	"testing"
)

func TestWhereOpenLineageEventsGo(t *testing.T) {
	const (
		server    = "OPENLINEAGE_URL=http://a.test"
		transport = " OPENLINEAGE__TRANSPORT__URL=http://b.test OPENLINEAGE__TRANSPORT__ENDPOINT=in " +
			"OPENLINEAGE__TRANSPORT__AUTH__APIKEY=key OPENLINEAGE__TRANSPORT__TYPE="
	)
	for g, want := range map[given]string{
		{env: server}:                                                                "http://a.test/api/v1/lineage",
		{env: server + "/api/v1/lineage"}:                                            "http://a.test/api/v1/lineage",
		{env: server + "/openapi/openlineage/"}:                                      "http://a.test/openapi/openlineage/api/v1/lineage",
		{env: server + "/openapi/openlineage"}:                                       "http://a.test/openapi/openlineage/api/v1/lineage",
		{env: server + "/base?k=v OPENLINEAGE_ENDPOINT=events"}:                      "http://a.test/base/events?k=v",
		{env: server + "/base OPENLINEAGE_ENDPOINT=/events?k=v"}:                     "http://a.test/events?k=v",
		{env: "OPENLINEAGE_ENDPOINT=in", file: "openlineage-url: http://c.test"}:     "http://c.test/in",
		{env: "OPENLINEAGE_ENDPOINT=in", file: "openlineage-url: http://c/lineage"}:  "http://c/lineage",
		{env: "OPENLINEAGE_ENDPOINT=in"}:                                             "",
		{env: server, args: "--openlineage-url off"}:                                 "",
		{env: "OPENLINEAGE_DISABLED=True", args: "--openlineage-url http://c.test"}:  "",
		{env: "OPENLINEAGE_DISABLED=false", args: "--openlineage-url http://c.test"}: "http://c.test/api/v1/lineage",
		{env: server + transport + "http"}:                                           "http://b.test/in key",
		{env: server + transport + "kafka"}:                                          "http://a.test/api/v1/lineage",
	} {
		o := g.mustLoad(t).OpenLineage
		if got := strings.TrimSpace(string(o.URL + " " + o.APIKey)); got != want {
			t.Errorf("%+v: got %q, want %q", g, got, want)
		}
	}
	_, err := given{env: server + " OPENLINEAGE_ENDPOINT=http://u:hunter2@b.test"}.load(t)
	if err == nil || !strings.Contains(err.Error(), "OPENLINEAGE_ENDPOINT: not a path") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("with a URL for the endpoint, got %v", err)
	}
}
