package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// grants is a user's permissions, as lines of a server's config.
type grants string

// The groups of the documented permissions that can be left out, by their comments.
const (
	forCreating = "# Leave these out"
	forTools    = "# Pipelines run without these"
	userInfo    = "$SYS.REQ.USER.INFO"
)

// exampleNames turns the names in the manual's example into those of sideJob.
var exampleNames = strings.NewReplacer("ORDERS", "IN", "RESULTS", "OUT", "results.orders", "out.count", "results.", "out.")

// clusterPage returns docs/cluster.md with the names of sideJob in it.
func clusterPage(t *testing.T) string {
	t.Helper()
	return exampleNames.Replace(readText(t, filepath.Join(harness.Root(t), "docs", "cluster.md")))
}

func sideJob(t *testing.T) string {
	t.Helper()
	return countJob(t, "late: {subject: out.late.orders}", "rejected: {subject: out.rejected.orders}")
}

func documentedGrants(t *testing.T) grants {
	t.Helper()
	return grants(regexp.MustCompile("(?s)```conf\n(.*?)```").FindStringSubmatch(clusterPage(t))[1])
}

func (g grants) with(old, text string) grants {
	return grants(strings.ReplaceAll(string(g), old, text))
}

func (g grants) without(subject string) grants { return g.with(strconv.Quote(subject), "") }

func (g grants) group(comment string) string {
	return regexp.MustCompile(comment + `.*\n( +".*\n)+`).FindString(string(g))
}

func (g grants) withoutGroup(comment string) grants { return g.with(g.group(comment), "\n") }

// usersConfig gives each user its name for a password. A client that does not log in may do anything.
func usersConfig(users map[string]grants) string {
	config := "no_auth_user: admin\nauthorization {users: [\n{user: admin, password: admin}\n"
	for name, g := range users {
		config += fmt.Sprintf("{user: %s, password: %[1]s\n%s}\n", name, g)
	}
	return config + "]}"
}

// guardedRig has a server with these users, and stream IN.
func guardedRig(t *testing.T, users map[string]grants, config ...string) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{t: t, server: harness.NATS(t, append(config, usersConfig(users))...)}
	r.Client = inputClient(t, r.server.URL())
	return r
}

func loginAt(server *harness.Server, user string, more ...string) []string {
	return append([]string{"--nats", server.URL(), "--user", user, "--password", user}, more...)
}

// askHost runs a command that has to succeed, and returns what it prints.
func askHost(t *testing.T, host *harness.Host, args ...string) string {
	t.Helper()
	out := harness.Run(t, append(args, "--host", host.Listen)...)
	if out.Code != 0 {
		t.Fatalf("%v: %+v", args, out)
	}
	return out.Stdout
}

// diagnosis runs doctor, and returns each finding as its severity and what it concerns.
func diagnosis(t *testing.T, args ...string) (found []string) {
	t.Helper()
	out := harness.Run(t, append([]string{"doctor", "--json"}, args...)...)
	var report struct {
		Findings []struct{ Severity, Publish, Subscribe, Stream string }
	}
	if err := json.Unmarshal([]byte(out.Stdout), &report); err != nil {
		t.Fatalf("doctor %v: %+v", args, out)
	}
	code := 0
	for _, f := range report.Findings {
		verb := "publish"
		if f.Subscribe != "" {
			verb = "subscribe"
		} else if f.Publish == "" {
			verb = "stream"
		}
		found = append(found, f.Severity+" "+verb+" "+f.Publish+f.Subscribe+f.Stream)
		if f.Severity == "problem" {
			code = 1
		}
	}
	if out.Code != code {
		t.Errorf("doctor exits with %d after %v", out.Code, found)
	}
	return found
}

func wantDiagnosis(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("doctor's findings (-want +got):\n%s", diff)
	}
}

func wantNoViolation(t *testing.T, server *harness.Server) {
	t.Helper()
	server.Kill() // completes the log
	for _, line := range server.Lines() {
		if strings.Contains(line, "Violation") {
			t.Error(line)
		}
	}
}

// liveALife takes sideJob through results, side outputs, checkpoints, a question between two hosts and a takeover.
func liveALife(r *rig, prefix string, login []string) {
	t := r.t
	t.Helper()
	login = append(slices.Clip(login), "--prefix", prefix, "--checkpoint-interval", "50ms", "--log-level", "debug")
	first := harness.Serve(t, append(slices.Clip(login), sideJob(t))...)
	r.send(1, 11, 2)
	r.Publish("in.a", "not JSON")
	r.want("[0,10)=1")
	r.Await("OUT", "out.late.orders", 1)
	r.Await("OUT", "out.rejected.orders", 1)
	first.Await("checkpoint stored", "records", "4")

	r.host = harness.Serve(t, login...)
	if status := askHost(t, r.host, "status", "count"); !strings.Contains(status, "running") {
		t.Errorf("the second host says:\n%s", status)
	}
	first.Stop()
	r.host.Await("pipeline started", "open_windows", "1")
	r.send(12, 21)
	r.want("[0,10)=1", "[10,20)=2")
	r.host.Await("checkpoint stored", "records", "6")
	askHost(t, r.host, "redrive", "count")
}

func TestAHostRunsWithExactlyTheDocumentedPermissions(t *testing.T) {
	r := guardedRig(t, map[string]grants{"host": documentedGrants(t)})
	login := loginAt(r.server, "host")
	wantDiagnosis(t, diagnosis(t, append(login, "-f", sideJob(t))...))
	liveALife(r, "WASMARK", login)
	wantDiagnosis(t, diagnosis(t, "--host", r.host.Listen, "-f", sideJob(t)))

	other := variant(t, sideJob(t), "name: count", "name: other", "out.count.", "out.other.")
	wantDiagnosis(t, diagnosis(t, "--host", r.host.Listen, "-f", other), "problem publish out.other.*")
	if text := harness.Run(t, "doctor", "--host", r.host.Listen, other).Stdout; !strings.Contains(text, "publish: {allow: [\n    \"out.other.*\"") {
		t.Errorf("doctor gives no lines for the config:\n%s", text)
	}
	askHost(t, r.host, "delete", "count")
	r.host.Stop()
	wantNoViolation(t, r.server)
}

// Users have copied the first release's list into their servers' configs. The other tests show that the manual's list is enough.
func TestPipelinesNeedNoPermissionThatTheFirstReleaseDidNotList(t *testing.T) {
	first := exampleNames.Replace(readText(t, filepath.Join("testdata", "first-permissions.conf")))
	firstPublish, firstSubscribe, _ := strings.Cut(first, "subscribe:")
	publish, subscribe, _ := strings.Cut(string(documentedGrants(t).withoutGroup(forTools)), "subscribe:")
	for needed, listed := range map[string]string{publish: firstPublish, subscribe: firstSubscribe} {
		for _, subject := range regexp.MustCompile(`".*"`).FindAllString(needed, -1) {
			if !strings.Contains(listed, subject) {
				t.Errorf("the manual asks for %s", subject)
			}
		}
	}
}

// createAsDocumented creates the streams of the page's `nats stream add` commands, with one replica.
func createAsDocumented(r *rig, prefix string) {
	page := strings.ReplaceAll(clusterPage(r.t), "WASMARK", prefix)
	for _, m := range regexp.MustCompile(`(?m)^nats stream add (\w+) --defaults --subjects '(.*)'(.*)`).FindAllStringSubmatch(page, -1) {
		config := jetstream.StreamConfig{
			Name: m[1], Subjects: strings.Split(m[2], ","),
			AllowAtomicPublish: strings.Contains(m[3], "--allow-batch"), AllowRollup: strings.Contains(m[3], "--allow-rollup"),
		}
		if strings.Contains(m[3], "--max-msgs-per-subject 1 --discard new") {
			config.MaxMsgsPerSubject, config.Discard = 1, jetstream.DiscardNew
		}
		r.CreateStream(config)
	}
}

func TestStreamsCreatedBeforehandNeedFewerPermissions(t *testing.T) {
	narrow := documentedGrants(t).withoutGroup(forCreating).withoutGroup(forTools).with("WASMARK", "TEAM").with("_INBOX", "_INBOX_team")
	r := guardedRig(t, map[string]grants{"host": narrow})
	createAsDocumented(r, "TEAM")
	liveALife(r, "TEAM", loginAt(r.server, "host", "--inbox-prefix", "_INBOX_team"))
	r.host.Stop()
	wantNoViolation(t, r.server)
}

func TestAHostReachesADomainThroughALeafNode(t *testing.T) {
	link, documented := harness.FreeAddress(t), documentedGrants(t)
	const pull = "$JS.API.CONSUMER.MSG.NEXT.IN.*"
	r := guardedRig(t, map[string]grants{"short": documented.without(pull)}, "jetstream {store_dir: data, domain: hub}", "leafnodes {listen: "+link+"}")
	remote := func(g grants) grants { return g.with("$JS.API.", "$JS.hub.API.") }
	leaf := harness.NATS(t, "server_name: leaf", "jetstream {store_dir: data, domain: edge}",
		`leafnodes {remotes: [{url: "nats://admin:admin@`+link+`"}]}`,
		usersConfig(map[string]grants{"host": remote(documented), "short": remote(documented.without(pull))}))
	awaitHub(t, leaf)

	args := []string{"--js-domain", "hub", "-f", sideJob(t)}
	wantDiagnosis(t, diagnosis(t, loginAt(leaf, "short", args...)...), "problem publish $JS.hub.API.CONSUMER.MSG.NEXT.IN.*")
	wantDiagnosis(t, diagnosis(t, loginAt(r.server, "short", args...)...), "problem publish "+pull)
	liveALife(r, "WASMARK", loginAt(leaf, "host", "--js-domain", "hub"))
	wantDiagnosis(t, diagnosis(t, "--host", r.host.Listen, "-f", sideJob(t)))
	r.host.Stop()
	wantNoViolation(t, leaf)
}

func TestDoctorNamesEachPermissionThatIsTakenAway(t *testing.T) {
	documented := documentedGrants(t)
	users, wants := map[string]grants{}, map[string]string{}
	for i, at := range regexp.MustCompile(`"(.*)"`).FindAllStringSubmatchIndex(string(documented), -1) {
		before, subject := string(documented[:at[0]]), string(documented[at[2]:at[3]])
		severity, verb := "problem", "publish"
		if strings.Contains(before, "subscribe:") {
			verb = "subscribe"
		}
		if strings.Contains(documented.group(forTools), strconv.Quote(subject)) || strings.Contains(subject, "UPDATE") {
			severity = "warning"
		}
		user := fmt.Sprint("u", i)
		users[user], wants[user] = grants(before)+documented[at[1]:], severity+" "+verb+" "+subject
		users["probed"+user] = users[user].without(userInfo)
	}
	r, job := guardedRig(t, users), sideJob(t)
	for user, want := range wants {
		for _, user := range []string{user, "probed" + user} {
			got := diagnosis(t, loginAt(r.server, user, "-f", job)...)
			others := slices.DeleteFunc(slices.Clone(got), func(f string) bool { return f == want || strings.HasPrefix(f, "warning") })
			if !slices.Contains(got, want) || len(others) > 0 {
				t.Errorf("user %s: got %q, want %q", user, got, want)
			}
		}
	}
	if len(wants) < 30 {
		t.Errorf("only %d permissions were found on the page", len(wants))
	}
}

func TestADenialNamesItsSubjectAndEndsWhenItIsGranted(t *testing.T) {
	for _, c := range []struct{ name, taken, named string }{
		{"result", "out.count.*", "out.count.a"},
		{"marker", "_wasmark.OUT.>", "_wasmark.OUT."},
		{"pull", "$JS.API.CONSUMER.MSG.NEXT.IN.*", "$JS.API.CONSUMER.MSG.NEXT.IN.wasmark-"},
		{"own stream", "$JS.API.STREAM.CREATE.WASMARK_CONTROL", "$JS.API.STREAM.CREATE.WASMARK_CONTROL"},
		{"lease", "_wasmark.WASMARK_CONTROL.>", "_wasmark.WASMARK_CONTROL.host."},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			users := harness.File(t, "users.conf", usersConfig(map[string]grants{"host": documentedGrants(t).without(c.taken)}))
			// An include is relative to the server's own temporary folder. With a domain, the server names another subject than the host sent.
			r := &rig{t: t, server: harness.NATS(t, "include ../"+filepath.Base(filepath.Dir(users))+"/users.conf", "jetstream {store_dir: data, domain: hub}")}
			r.Client = inputClient(t, r.server.URL())
			r.send(1, 11)
			host := harness.NewHost(t, nil, loginAt(r.server, "host", "--js-domain", "hub", sideJob(t))...)
			host.Start()
			denial := `may not publish to "` + c.named
			host.AwaitLine(denial, func(line string) bool { return strings.Contains(strings.ReplaceAll(line, `\"`, `"`), denial) })
			switch c.name {
			case "own stream":
				if code := host.Wait(); code != 1 {
					t.Errorf("the host exits with %d", code)
				}
				return
			case "lease": // the host is not ready until it has one
			default:
				host.Listen = host.Await("host ready").Text("listen")
				if status := askHost(t, host, "status", "count"); !strings.Contains(status, c.named) {
					t.Errorf("status does not name %s:\n%s", c.named, status)
				}
				wantDiagnosis(t, diagnosis(t, "--host", host.Listen, "-f", sideJob(t)), "problem publish "+c.taken)
			}
			harness.Must(t, "grant it", os.WriteFile(users, []byte(usersConfig(map[string]grants{"host": documentedGrants(t)})), 0o600))
			r.server.Signal(syscall.SIGHUP)
			r.want("[0,10)=1")
		})
	}
}
