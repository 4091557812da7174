package e2e

import (
	"fmt"
	"os"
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
