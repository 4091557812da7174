package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// installed returns the path of a program that the user's machine may lack, but CI may not.
func installed(t *testing.T, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("this test needs %s on PATH", program)
	}
	harness.Must(t, "find "+program, err)
	return path
}

func configText(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(harness.Root(t), "configs", name))
	harness.Must(t, "read "+name, err)
	return string(text)
}

func TestTheSystemdUnitIsValid(t *testing.T) {
	t.Parallel()
	analyze := installed(t, "systemd-analyze")
	unit := strings.ReplaceAll(configText(t, "deploy/wasmark.service"), "/usr/local/bin/wasmark", harness.Binary(t))
	// It only warns of an unknown key, so any word about the unit counts.
	out := harness.Finish(t, harness.Command(t, analyze, "verify", harness.File(t, "wasmark.service", unit)))
	if out.Code != 0 || strings.Contains(out.Stdout+out.Stderr, "wasmark") {
		t.Errorf("systemd-analyze: %+v", out)
	}
}

func TestAHostRunsAsTheKubernetesManifestSays(t *testing.T) {
	t.Parallel()
	type probe struct {
		HTTPGet struct{ Path string } `yaml:"httpGet"`
	}
	var container struct {
		Env       []struct{ Name, Value string }
		Liveness  probe `yaml:"livenessProbe"`
		Readiness probe `yaml:"readinessProbe"`
	}
	path, err := yaml.PathString("$.spec.template.spec.containers[0]")
	harness.Must(t, "parse the path", err)
	harness.Must(t, "read the manifest", path.Read(strings.NewReader(configText(t, "deploy/kubernetes.yaml")), &container))
	server := harness.NATS(t)
	here := map[string]string{"WASMARK_NATS": server.URL(), "WASMARK_API_TOKENS": harness.File(t, "tokens.yaml", teamTokens("red"))}
	var env []string
	for _, variable := range container.Env {
		if value, moved := here[variable.Name]; moved {
			env = append(env, variable.Name+"="+value)
		}
	}
	host := harness.NewHost(t, env)
	host.Restart("--nats", server.URL(), "--lease", "1s")
	want := func(path string, status int) {
		t.Helper()
		harness.Eventually(t, func() error {
			if got, answer := request(t, "GET", "http://"+host.Listen+path, nil); got != status {
				return fmt.Errorf("%s gives %d %s, want %d", path, got, answer, status)
			}
			return nil
		})
	}
	want("/v1/pipelines", 401)
	want(container.Readiness.HTTPGet.Path, 200)
	server.Kill()
	want(container.Readiness.HTTPGet.Path, 503)
	want(container.Liveness.HTTPGet.Path, 200)
	server.Restart()
	want(container.Readiness.HTTPGet.Path, 200)
	host.Stop()
}

func TestEveryQueryOfTheDashboardHasAnAnswer(t *testing.T) {
	t.Parallel()
	prometheus := installed(t, "prometheus")
	const token = "prometheus-read-token"
	host := harness.NewHost(t, []string{"WASMARK_API_READ_TOKEN=" + token})
	host.Restart("--checkpoint-interval", "200ms", countJob(t, "sla: {freshness: 1m}"))
	client := inputClient(t, host.NATS)

	config := regexp.MustCompile(`targets: .*`).ReplaceAllString(configText(t, "deploy/prometheus.yaml"), `targets: ["`+host.Listen+`"]`)
	file := harness.File(t, "prometheus.yaml", strings.Replace(config, "15s", "1s", 1))
	for name, text := range map[string]string{"wasmark-token": token, "alerts.yaml": configText(t, "alerts.yaml")} {
		harness.Must(t, "write "+name, os.WriteFile(filepath.Join(filepath.Dir(file), name), []byte(text), 0o600))
	}
	address := harness.FreeAddress(t)
	server := harness.Start(t, "prometheus", harness.Command(t, prometheus,
		"--config.file", file, "--storage.tsdb.path", t.TempDir(), "--web.listen-address", address))
	server.AwaitLine("its start", func(line string) bool { return strings.Contains(line, "Server is ready") })

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	harness.Must(t, "read the dashboard", json.Unmarshal([]byte(configText(t, "deploy/grafana-dashboard.json")), &dashboard))
	if len(dashboard.Panels) == 0 {
		t.Fatal("the dashboard has no panels")
	}
	variables, second := strings.NewReplacer("$job", "wasmark", "$pipeline", ".*", "$__rate_interval", "5m"), 0
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			harness.Eventually(t, func() error {
				second += 10
				client.Publish("in.a", eventsAt(second)...)
				_, answer := request(t, "GET", "http://"+address+"/api/v1/query?query="+url.QueryEscape(variables.Replace(target.Expr)), nil)
				if !strings.Contains(answer, `"value":[`) || strings.Contains(answer, "NaN") {
					return fmt.Errorf("%s gives %s", target.Expr, answer)
				}
				return nil
			})
		}
	}
}
