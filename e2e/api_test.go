package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// request sends body as JSON, with headers in pairs.
func request(t *testing.T, method, url string, body any, headers ...string) (status int, answer string) {
	t.Helper()
	data, err := json.Marshal(body)
	harness.Must(t, "write the body", err)
	r, err := http.NewRequestWithContext(t.Context(), method, url, bytes.NewReader(data))
	harness.Must(t, "make the request", err)
	r.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	r.Host = r.Header.Get("Host")
	response, err := http.DefaultClient.Do(r)
	harness.Must(t, method+" "+url, err)
	defer response.Body.Close()
	data, err = io.ReadAll(response.Body)
	harness.Must(t, "read the answer", err)
	return response.StatusCode, string(data)
}

func TestTheAPIWithoutTokens(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	host := harness.Serve(t, "--nats", server.URL(), countJob(t))
	base := "http://" + host.Listen
	want := func(status int, method, path string, headers ...string) string {
		t.Helper()
		got, body := request(t, method, base+path, nil, headers...)
		if got != status {
			t.Errorf("%s %s with %q: got %d %s, want %d", method, path, headers, got, body, status)
		}
		return body
	}
	want(200, "GET", "/readyz")
	want(403, "DELETE", "/v1/pipelines/count", "Origin", "http://page.test")
	want(403, "DELETE", "/v1/pipelines/count", "Host", "page.test")
	want(422, "DELETE", "/v1/pipelines/*")
	want(200, "GET", "/v1/pipelines/count", "Origin", base)
	want(404, "GET", "/docs")
	o := newOperator(t, host, "count")
	var served, printed struct{ Properties map[string]any }
	said{o, want(200, "GET", "/v1/schema")}.decode(&served)
	o.does("schema").decode(&printed)
	if served.Properties["window"] == nil || len(served.Properties) != len(printed.Properties) {
		t.Errorf("the API's schema has %d keys, and the command's %d", len(served.Properties), len(printed.Properties))
	}

	var openAPI struct{ Paths map[string]map[string]any }
	said{o, want(200, "GET", "/v1/openapi.json")}.decode(&openAPI)
	page, err := os.ReadFile(filepath.Join(harness.Root(t), "docs", "api.md"))
	harness.Must(t, "read the docs", err)
	for path, operations := range openAPI.Paths {
		for method := range operations {
			if route := strings.ToUpper(method) + " " + path; !bytes.Contains(page, []byte("`"+route+"`")) {
				t.Errorf("docs/api.md does not list %s", route)
			}
		}
	}
	if openAPI.Paths["/v1/pipelines/{name}"]["put"] == nil {
		t.Errorf("OpenAPI has only %v", openAPI.Paths)
	}

	second := harness.NewHost(t, nil, "--listen", host.Listen)
	second.Start()
	if code, log := second.Wait(), strings.Join(second.Lines(), "\n"); code != 1 || !strings.Contains(log, "--listen HOST:PORT") {
		t.Errorf("on a busy port, exit status %d with %s", code, log)
	}
	if files, _ := os.ReadDir(second.DataDir); len(files) > 0 {
		t.Errorf("a broker started although the port was busy: %v", files)
	}

	// Without its broker a host is not ready, and still says how its pipelines are.
	o.sees("status ¤", "is waiting")
	server.Kill()
	o.sees("status ¤", "NATS")
	want(503, "GET", "/readyz")
}

func TestTokensAndTLS(t *testing.T) {
	t.Parallel()
	const adminToken, readToken = "hunter2-may-change", "hunter2-may-look"
	cert, key := harness.SelfSigned(t)
	host := harness.NewHost(t, []string{"WASMARK_API_ADMIN_TOKEN=" + adminToken, "WASMARK_API_READ_TOKEN=" + readToken, "WASMARK_TOKEN=hunter2-for-nats"},
		"--api-cert", cert, "--api-key", key, "--log-level", "debug")
	host.Restart()
	plain := newOperator(t, host, "p")
	plain.exits(1, "list").has("write https://")
	secure := plain.with("WASMARK_HOST=https://" + host.Listen)
	secure.exits(1, "list").has("WASMARK_API_CA")
	stranger := secure.with("WASMARK_API_CA=" + cert)
	stranger.exits(1, "list").has("WASMARK_API_TOKEN")
	stranger.with("WASMARK_API_TOKEN=hunter2-a-wrong-guess").exits(1, "list").has("valid token", "!hunter2")
	admin, reader := stranger.with("WASMARK_API_TOKEN="+adminToken), stranger.with("WASMARK_API_TOKEN="+readToken)

	pipeline := counting("time: t", "time: t, time_zone: Asia/Seoul")
	admin.start(pipeline, `{"t":1}`, `{"t":11}`)
	reader.wantResults("¤", "[0,10)=1")
	admin.does("history ¤ --revision 1").has("Asia/Seoul")
	for _, line := range []string{"history ¤ --revision 1", "history ¤ --json", "status ¤ --json", "list --json", "plugin list --json"} {
		reader.does(line).has("¤", "!Seoul", "!hunter2")
	}
	for _, line := range []string{"apply -f -", "pause ¤", "resume ¤", "delete ¤", "redrive ¤", "rollback ¤", "publish ¤.a {}", "tail --stream ¤", "plugin delete a@1"} {
		reader.piping(pipeline).exits(1, line).has("use the admin token")
	}
	host.Stop()
	said{admin, strings.Join(host.Lines(), "\n")}.has("pipeline applied", "!hunter2", "!Seoul")
}
