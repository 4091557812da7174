package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// teamTokens gives each team an admin token and a read token, whose secrets are their names with -secret-token.
func teamTokens(teams ...string) (text string) {
	for _, team := range teams {
		for _, role := range []string{"admin", "read"} {
			text += fmt.Sprintf(`- name: %[1]s-%[2]s
  token: %[1]s-%[2]s-secret-token
  role: %[2]s
  selector: team=%[1]s
  streams: [%[1]s, %[1]s-*]
  subjects: [%[1]s.>, out.%[1]s]
  plugins: [%[1]s-*]
`, team, role)
		}
	}
	return text
}

func teamPipeline(pairs ...string) string {
	return keyed(append([]string{"{stream: ¤}", "{stream: ¤, subjects: [¤.a]}", "", "labels: {team: ¤}"}, pairs...)...)
}

func (o operator) as(token string) operator {
	return o.with("WASMARK_API_TOKEN=" + o.own(token) + "-secret-token")
}

// teamHost has the teams red and blue, each with a pipeline, a stream, a plugin and a system that bear its name.
func teamHost(t *testing.T) (host *harness.Host, tokens string) {
	tokens = harness.File(t, "tokens.yaml", teamTokens("red", "blue"))
	host = harness.NewHost(t, []string{"WASMARK_API_ADMIN_TOKEN=host-admin-secret-token", "WASMARK_API_READ_TOKEN=host-read-secret-token"})
	host.Restart("--api-tokens", tokens)
	for _, team := range []string{"red", "blue"} {
		o := newOperator(t, host, team).as("¤-admin")
		o.start(teamPipeline()+"---\nsystem: ¤-db\ntype: database\nlabels: {team: ¤}\nreads: [{pipeline: ¤}]\n", event(1, "k"), event(12, "k"))
		o.does("plugin push --version 1 --name ¤-plugin", harness.GoPlugin(t, "./e2e/testdata/noisy"))
		o.does("tail ¤ -n 1")
	}
	return host, tokens
}

// access says who may use a route.
type access int

const (
	anyone access = iota
	teamReaders
	teamAdmins
	hostAdmins
)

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
	reply, err := http.DefaultClient.Do(r)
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
		for token, refused := range map[string]bool{
			"unknown": c.who > anyone, "host-read": c.who > teamReaders, "blue-read": c.who > teamReaders, "blue-admin": c.who > teamAdmins,
		} {
			want := map[bool]int{true: 401, false: 403}[token == "unknown"]
			if !refused {
				continue
			} else if status, answer := c.call(t, host, route, "blue", token); status != want {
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
	blue.does("status ¤ --json").has(`"revision":1,`, `"state":"running"`)

	// Those who may use a route get past the guards: first the reads, then the changes, and the deletions last.
	for _, method := range []string{"GET", "POST", "PUT", "DELETE"} {
		for _, route := range slices.Sorted(maps.Keys(calls)) {
			c := calls[route]
			tokens := []string{"host-admin", "blue-admin", "blue-read", "host-read", "unknown"}[:[]int{5, 4, 2, 1}[c.who]]
			for i := 0; i < len(tokens) && strings.HasPrefix(route, method); i++ {
				team := "blue"
				if method == "DELETE" && tokens[i] == "host-admin" {
					team = "red"
				}
				if status, answer := c.call(t, host, route, team, tokens[i]); status >= 401 && status <= 405 || status >= 500 {
					t.Errorf("%s with the token %s: got %d %.200s", route, tokens[i], status, answer)
				} else if c.lists && method == "GET" && !strings.Contains(answer, "blue") && !strings.HasSuffix(route, "schema") && !strings.HasSuffix(route, "fields") {
					t.Errorf("%s with the token %s leaves the team out: %.200s", route, tokens[i], answer)
				}
			}
		}
	}
}

func TestTeamsShareAHost(t *testing.T) {
	t.Parallel()
	host, tokens := teamHost(t)
	red := newOperator(t, host, "red").as("¤-admin")
	const outside = " is outside the scope of the token red-admin"
	for want, change := range map[string][2]string{
		"a pipeline without the labels team=red" + outside: {"team: ¤", "team: blue"},
		"the name blue" + outside:                          {"name: ¤", "name: blue"},
		":2:20: stream blue" + outside:                     {"stream: ¤,", "stream: blue,"},
		"subject blue.a" + outside:                         {"[¤.a]", "[¤.a, blue.a]"},
		"which reads them all," + outside:                  {", subjects: [¤.a]", ""},
		"stream blue-out" + outside:                        {"¤-out", "blue-out"},
		"subject out.{key}" + outside:                      {"out.¤", `"out.{key}"`},
		"subject blue.late" + outside:                      {"", "late: {subject: blue.late}"},
		"subject blue.bad" + outside:                       {"", "rejected: {subject: blue.bad}"},
		"bucket RATES" + outside:                           {"", "tables: [{name: rates, bucket: RATES}]"},
		"bucket LATEST" + outside:                          {"out.¤", "out.¤, bucket: LATEST"},
		"plugin blue-plugin" + outside:                     {"builtin:stats", "blue-plugin@1"},
		"there is no pipeline named blue":                  {"{stream: ¤, subjects: [¤.a]}", "{pipeline: blue}"},
	} {
		red.piping(teamPipeline(change[:]...)).exits(1, "apply -f -").has(want)
	}
	red.exits(1, "status bleu").has("!blue")
	red.exits(1, "tail --stream blue --no-follow").has("stream blue" + outside)
	red.exits(1, "tail --subject blue.a --no-follow").has("subject blue.a" + outside)
	red.does("tail --subject red.a --no-follow").has(`"t":12`)
	red.piping("{system: blue-db, type: database, labels: {team: red}}").exits(1, "apply -f -").has("the name blue-db" + outside)

	// The host's admin lets blue read red.
	red.as("host-admin").piping(strings.Replace(summing, "¤-sum", "blue-reader", 1) + "labels: {team: blue}").does("apply -f -")
	red.exits(1, "delete ¤").has("another team's pipeline", "!blue")
	red.piping(teamPipeline()).exits(1, "apply -f - --reset --cascade").has("would be reset with this one"+outside, "!blue")
	red.does("pause ¤").has("!blue")
	host.Await("pause requested", "pipeline", "red", "by", "red-admin")
	red.does("history ¤").has(" BY ", " red-admin ")

	blue := newOperator(t, host, "blue").as("¤-read")
	cmd := harness.Command(t, harness.Binary(t), "tail", "blue")
	cmd.Env = append(cmd.Env, blue.env...)
	tail := harness.Start(t, "tail", cmd)
	tail.AwaitLine("a result", func(line string) bool { return strings.Contains(line, `"n":1`) })
	reread := func(text string) {
		harness.Must(t, "write the tokens", os.WriteFile(tokens, []byte(text), 0o600))
		host.Signal(syscall.SIGHUP)
	}
	reread("- name: broken\n  token: [some-secret-token\n")
	host.Await("the tokens stay as they were")
	blue.does("list")
	reread(teamTokens("red", "green"))
	host.Await("tokens read again")
	tail.AwaitLine("its end", func(line string) bool { return strings.Contains(line, "the token has been removed or changed") })
	blue.exits(1, "list").has("needs a valid token")
	blue.as("green-read").does("list --json").is(`{"pipelines":[]}`)
	if log := strings.Join(host.Lines(), "\n"); strings.Contains(log, "secret-token") {
		t.Errorf("the log has a secret:\n%s", log)
	}
}
