package graph

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

const shopManifest = `{
"metadata": {"dbt_schema_version": "dbt/manifest/v12.json", "project_name": "shop"},
"sources": {
	"source.shop.raw.orders": {"fqn": ["shop", "raw", "orders"], "original_file_path": "models/sources.yml"},
	"source.ads.web.clicks": {"fqn": ["ads", "web", "clicks"], "original_file_path": "sources.yml"}},
"functions": {
	"function.shop.rate": {"fqn": ["shop", "rate"], "original_file_path": "functions/rate.sql", "depends_on": {"nodes": ["source.shop.raw.orders"]}}},
"nodes": {
	"model.shop.stg1": {"fqn": ["shop", "staging", "stg1"], "original_file_path": "models\\staging\\stg1.sql", "patch_path": "shop://models/schema.yml",
		"access": "private", "group": "finance", "tags": ["nightly"], "depends_on": {"nodes": ["function.shop.rate"]},
		"config": {"materialized": "view", "grants": {"select": ["bi", "ops"]}, "meta": {"pii": true}}},
	"model.shop.daily.v9": {"fqn": ["shop", "marts", "daily", "v9"], "original_file_path": "models/marts/daily_v9.sql", "version": 9, "latest_version": 10},
	"model.shop.daily.v10": {"fqn": ["shop", "marts", "daily", "v10"], "original_file_path": "models/marts/daily.sql", "version": 10, "latest_version": "10",
		"access": "public", "config": {"materialized": "incremental"}, "depends_on": {"nodes": ["model.shop.stg1", "seed.ads.codes"]}},
	"model.shop.daily.v11": {"fqn": ["shop", "marts", "daily", "v11"], "original_file_path": "models/marts/daily_v11.sql", "version": 11, "latest_version": 10},
	"seed.ads.codes": {"fqn": ["ads", "codes"], "original_file_path": "seeds/codes.csv"},
	"test.shop.unique": {"depends_on": {"nodes": ["model.shop.stg1"]}}},
"semantic_models": {"semantic_model.shop.sales": {"fqn": ["shop", "sales"], "depends_on": {"nodes": ["model.shop.daily.v10"]}}},
"metrics": {"metric.shop.total": {"fqn": ["shop", "total"], "depends_on": {"nodes": ["semantic_model.shop.sales"]}}},
"saved_queries": {"saved_query.shop.weekly": {"fqn": ["shop", "weekly"], "depends_on": {"nodes": ["metric.shop.total"]}}},
"exposures": {"exposure.shop.board": {"fqn": ["shop", "board"], "depends_on": {"nodes": ["saved_query.shop.weekly"]}}}}`

// storedShop takes the manifest the way that a real one goes: through the command line, the API and the store.
func storedShop() *Import {
	sent := must(json.Marshal(must(ParseManifest([]byte(shopManifest)))))
	stored := &Import{}
	must(0, json.Unmarshal(must(json.Marshal(project(sent)[0])), stored))
	return stored
}

func wantSelected(t *testing.T, g *Graph, cases map[string]string) {
	t.Helper()
	for selector, want := range cases {
		got := ""
		if view, err := g.Select(selector, "", still{}); err == nil {
			got = strings.NewReplacer("@shop", "", "@ads", "").Replace(names(view))
		} else if !errors.Is(err, ErrNotFound) {
			t.Errorf("%s: %v", selector, err)
		}
		same(t, selector, got, want)
	}
}

func TestDBTsSelectorMethods(t *testing.T) {
	const daily = "daily.v10 daily.v11 daily.v9"
	g := Build(&Facts{Imports: []*Import{storedShop()}, Systems: systems("{system: 'state:x[1]', type: job}")})
	wantSelected(t, g, map[string]string{
		"daily": daily, "daily.v9": "daily.v9", "daily_v9": "daily.v9", "marts": daily, "shop.marts.daily.v11": "daily.v11",
		"fqn:staging.*": "stg1", "*.marts.*": daily, "ads": "codes", "fqn:orders": "", "fqn:shop.stg1": "",
		"stg[0-9]": "stg1", "stg[!1]": "", "stg[9-0]": "", "state:x[1]": "state:x[1]",

		"models/marts": daily, "path:models/staging/": "stg1", "path:models/*.sql": "", "path:**/daily.sql": "daily.v10",
		"path:models/schema.yml": "stg1",
		"codes.csv":              "codes", "file:daily": "daily.v10", "file:daily_v*.sql": "daily.v11 daily.v9",

		"source:raw": "raw.orders", "source:*.clicks": "web.clicks", "source:ads.web.clicks": "web.clicks", "source:shop.web.clicks": "",
		"exposure:board": "board", "exposure:shop.b*": "board", "metric:total": "metric.total", "function:rate": "rate",
		"semantic_model:*": "semantic_model.sales", "saved_query:weekly": "saved_query.weekly",

		"package:a?s": "codes web.clicks", "package:this,resource_type:source": "raw.orders", "resource_type:seed": "codes",
		"resource_type:test": "",
		"group:fin*":         "stg1", "access:public": "daily.v10", "tag:night*": "stg1",
		"version:latest": "daily.v10", "version:old": "daily.v9", "version:prerelease": "daily.v11", "version:none": "stg1",
		"config.materialized:incremental": "daily.v10", "config.grants.select:ops": "stg1", "config.meta.pii:True": "stg1",
		"config.meta.pii:false": "",

		"source:raw+":       "board daily.v10 metric.total rate raw.orders saved_query.weekly semantic_model.sales stg1",
		"2+exposure:board":  "board metric.total saved_query.weekly",
		"@stg1,package:ads": "codes",
	})
	for method := range unsupportedMethods {
		if _, err := g.Select(method+":modified+", "", still{}); !errors.Is(err, ErrSelector) || !strings.Contains(err.Error(), "dbt ls") {
			t.Errorf("%s: got %v", method, err)
		}
	}
}

func TestAProjectThatWasStoredWithoutItsDetailsIsSelectedByItsIDs(t *testing.T) {
	stored := storedShop()
	for i := range stored.Nodes {
		stored.Nodes[i].DBT = nil
	}
	wantSelected(t, Build(&Facts{Imports: []*Import{stored}}), map[string]string{
		"daily": "daily.v10 daily.v11 daily.v9", "source:raw": "raw.orders", "package:ads": "codes web.clicks",
		"resource_type:seed": "codes",
		"version:none":       "", "path:*": "", "file:*": "",
	})
}
