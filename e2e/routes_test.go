package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// access says who may use a route.
type access int

const (
	anyone access = iota
	teamReaders
	teamAdmins
	hostAdmins
)

var allowedTokens = map[access][]string{
	anyone:      {"host-admin", "blue-admin", "blue-read", "host-read", "unknown"},
	teamReaders: {"host-admin", "blue-admin", "blue-read", "host-read"},
	teamAdmins:  {"host-admin", "blue-admin"},
	hostAdmins:  {"host-admin"},
}

// routeCall is a request about what the team ¤ has.
type routeCall struct {
	who   access
	query string
	body  any
	lists bool // another team gets an answer too, without what ¤ has
}

func routeCalls(t *testing.T) map[string]routeCall {
	type object = map[string]any
	module, err := os.ReadFile(harness.GoPlugin(t, "./e2e/testdata/noisy"))
	harness.Must(t, "read the plugin", err)
	changed := teamPipeline("", "owner: changed")
	return map[string]routeCall{
		"GET /v1/pipelines":                   {who: teamReaders, lists: true},
		"POST /v1/pipelines":                  {who: teamAdmins, body: object{"pipelines": []object{{"name": "¤", "spec": changed}}}, lists: true},
		"GET /v1/pipelines/{name}":            {who: teamReaders},
		"PUT /v1/pipelines/{name}":            {who: teamAdmins, body: object{"spec": changed}},
		"DELETE /v1/pipelines/{name}":         {who: teamAdmins, query: "if_revision=99"},
		"POST /v1/pipelines/{name}/pause":     {who: teamAdmins},
		"POST /v1/pipelines/{name}/resume":    {who: teamAdmins},
		"POST /v1/pipelines/{name}/redrive":   {who: teamAdmins},
		"GET /v1/pipelines/{name}/revisions":  {who: teamReaders},
		"POST /v1/pipelines/{name}/rollback":  {who: teamAdmins, body: object{"to": 1}},
		"GET /v1/pipelines/{name}/key":        {who: teamReaders, query: "key=k"},
		"GET /v1/pipelines/{name}/logs":       {who: teamReaders},
		"POST /v1/pipelines/{name}/compare":   {who: teamAdmins, body: object{"spec": changed}},
		"POST /v1/pipelines/{name}/recompute": {who: teamAdmins, body: object{"from": "1970-01-01T00:00:00Z", "to": "1970-01-01T00:00:10Z"}},
		"GET /v1/pipelines/{name}/recompute":  {who: teamReaders},
		"POST /v1/doctor":                     {who: hostAdmins, body: object{"specs": []string{}}},
		"GET /v1/schema":                      {who: teamReaders, lists: true},
		"GET /v1/plugins":                     {who: teamReaders, lists: true},
		"PUT /v1/plugins/{ref}":               {who: teamAdmins, body: module},
		"GET /v1/plugins/{ref}":               {who: teamReaders},
		"GET /v1/plugins/{ref}/module":        {who: teamReaders},
		"DELETE /v1/plugins/{ref}":            {who: teamAdmins},
		"POST /v1/messages":                   {who: teamAdmins, body: object{"messages": []object{{"subject": "¤.b", "payload": "x"}}}},
		"GET /v1/messages":                    {who: teamReaders, query: "pipeline=¤&no_follow=true"},
		"GET /v1/fields":                      {who: teamAdmins, query: "subject=¤.a", lists: true},
		"GET /v1/backup":                      {who: hostAdmins},
		"POST /v1/backup":                     {who: hostAdmins, body: []byte("no backup")},
		"GET /v1/lineage":                     {who: teamReaders, lists: true},
		"GET /v1/lineage/search":              {who: teamReaders, query: "q=¤", lists: true},
		"GET /v1/lineage/graph":               {who: teamReaders, query: "node=pipeline:¤"},
		"GET /v1/lineage/node":                {who: teamReaders, query: "id=pipeline:¤"},
		"GET /v1/lineage/edge":                {who: teamReaders, query: "id=stream:¤%7Creads%7Cpipeline:¤"},
		"POST /v1/lineage/affected":           {who: teamAdmins, body: object{"ids": []string{"stream:¤"}}, lists: true},
		"PUT /v1/lineage/systems":             {who: teamAdmins, body: object{"spec": "{system: ¤-db, type: database, labels: {team: ¤}}"}},
		"DELETE /v1/lineage/node":             {who: teamAdmins, query: "id=database:¤-db"},
		"POST /v1/lineage/figures":            {who: teamAdmins, body: object{"system": "¤-db", "throughput": 1}},

		// The OpenAPI document leaves these out.
		"PUT /v1/lineage/dbt":                      {who: hostAdmins, body: object{}},
		"POST /api/v1/lineage":                     {who: hostAdmins, body: object{}},
		"POST /api/v1/lineage/batch":               {who: hostAdmins, body: []object{}},
		"GET /v1/console/fleet":                    {who: teamReaders, lists: true},
		"GET /v1/console/pipelines/{name}/results": {who: teamReaders},
		"GET /v1/console/pipelines/{name}/key":     {who: teamReaders, query: "key=k"},
		"GET /metrics":                             {who: teamReaders, lists: true},
		"GET /healthz":                             {who: anyone},
		"GET /readyz":                              {who: anyone},
	}
}

var patientClient = http.Client{Transport: &http.Transport{ExpectContinueTimeout: harness.Timeout, DisableKeepAlives: true}}

// call makes a request about a team's things.
func (c routeCall) call(t *testing.T, host *harness.Host, route, team, token string) (int, string) {
	t.Helper()
	fill := strings.NewReplacer("{name}", team, "{ref}", team+"-plugin@1", "¤", team).Replace
	method, path, _ := strings.Cut(route, " ")
	body, isRaw := c.body.([]byte)
	if !isRaw && c.body != nil {
		text, err := json.Marshal(c.body)
		harness.Must(t, "encode the request", err)
		body = []byte(fill(string(text)))
	}
	r, err := http.NewRequestWithContext(t.Context(), method, "http://"+host.Listen+fill(path+"?"+c.query), bytes.NewReader(body))
	harness.Must(t, "make the request", err)
	r.Header.Set("Authorization", "Bearer "+token+"-secret-token")
	r.Header.Set("Content-Type", "application/json")
	if len(body) > 1<<16 {
		r.Header.Set("Expect", "100-continue") // or a refusal could close the connection while the body is being sent
	}
	reply, err := patientClient.Do(r)
	harness.Must(t, route, err)
	defer reply.Body.Close()
	answer, err := io.ReadAll(reply.Body)
	harness.Must(t, route, err)
	return reply.StatusCode, string(answer)
}

func TestEveryRouteIsGuarded(t *testing.T) {
	t.Parallel()
	host, _ := teamHost(t)
	calls, blue := routeCalls(t), newOperator(t, host, "blue").as("¤-admin")
	blue.does("recompute ¤ --from 1970-01-01 --to 1970-01-01T00:00:10Z")
	_, text := routeCall{}.call(t, host, "GET /v1/openapi.json", "", "host-read")
	var document struct{ Paths map[string]map[string]any }
	harness.Must(t, "read the OpenAPI document", json.Unmarshal([]byte(text), &document))
	for path, methods := range document.Paths {
		for method := range methods {
			if _, listed := calls[strings.ToUpper(method)+" "+path]; !listed {
				t.Errorf("%s %s is new: say in routeCalls who may use it", method, path)
			}
		}
	}
	if len(document.Paths) < 20 {
		t.Fatalf("the document has %d paths", len(document.Paths))
	}

	for route, c := range calls {
		for _, token := range allowedTokens[anyone] {
			if slices.Contains(allowedTokens[c.who], token) {
				continue
			}
			want := 403
			if token == "unknown" {
				want = 401
			}
			if status, answer := c.call(t, host, route, "blue", token); status != want {
				t.Errorf("%s with the token %s: got %d %.200s, want %d", route, token, status, answer, want)
			}
		}
		// Another team gets the same answer as for a team that does not exist.
		for _, token := range []string{"red-read", "red-admin"} {
			status, answer := c.call(t, host, route, "blue", token)
			absentStatus, absent := c.call(t, host, route, "teal", token)
			same := status == absentStatus && answer == strings.ReplaceAll(absent, "teal", "blue")
			refused := status == 403 || status == 404
			if !(refused && same || status == 200 && (c.lists || c.who == anyone) && (same || !strings.Contains(answer, "blue"))) {
				t.Errorf("%s with the token %s: got %d %.300s\nand for no team %d %.300s", route, token, status, answer, absentStatus, absent)
			}
		}
	}
	blue.sees("status ¤ --json", `"revision":1,`, `"state":"running"`)

	nameNoTeam := []string{"GET /v1/schema", "GET /v1/fields"}
	// Those who may use a route get past the guards: first the reads, then the changes, and the deletions last.
	for _, method := range []string{"GET", "POST", "PUT", "DELETE"} {
		for _, route := range slices.Sorted(maps.Keys(calls)) {
			c := calls[route]
			tokens := allowedTokens[c.who]
			for i := 0; i < len(tokens) && strings.HasPrefix(route, method); i++ {
				team := "blue"
				if method == "DELETE" && tokens[i] == "host-admin" {
					team = "red"
				}
				if status, answer := c.call(t, host, route, team, tokens[i]); status >= 401 && status <= 405 || status >= 500 {
					t.Errorf("%s with the token %s: got %d %.200s", route, tokens[i], status, answer)
				} else if c.lists && method == "GET" && !strings.Contains(answer, "blue") && !slices.Contains(nameNoTeam, route) {
					t.Errorf("%s with the token %s leaves the team out: %.200s", route, tokens[i], answer)
				}
			}
		}
	}
}
