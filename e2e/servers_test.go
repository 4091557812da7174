package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// The oldest servers that the manual names, and the one release between them that takes batches but not a host's.
const (
	oldestServer      = "v2.10.27"
	brokenBatches     = "v2.12.0"
	oldestExactlyOnce = "v2.12.1"
)

// atLeastOnce gives a pipeline from counting the guarantee that every server has.
func atLeastOnce(text string) string {
	return strings.Replace(text, "subject: out.¤}", "subject: out.¤, guarantee: at_least_once}", 1)
}

func TestTheOldestServerReadsByTime(t *testing.T) {
	t.Parallel()
	server := harness.NATSVersion(t, oldestServer)
	eachOperator(t, harness.Serve(t, "--nats", server.URL()), map[string]func(operator){
		"redrive": func(o operator) {
			o.start(atLeastOnce(misread), `{"t":1}`, `{"t":"1970-01-01T00:00:02Z"}`)
			o.does("tail ¤ --rejected -n 1")
			o.piping(atLeastOnce(mended)).does("apply -f - --wait")
			o.does("redrive ¤").has("redrove 1 record")
			o.does("redrive ¤").is("¤ has no rejected records left to redrive")
			o.does("publish ¤.a", `{"t":11}`)
			o.wantResults("¤", "[0,10)=2")
		},
		"start": func(o operator) {
			o.does("publish ¤.a --create-stream ¤", `{"t":1}`, `{"t":2}`, `{"t":3}`)
			start := harness.Connect(o.t, server.URL()).Info(o.name).TimeStamp.Format(time.RFC3339Nano)
			o.does("publish ¤.a", `{"t":4}`, `{"t":5}`, `{"t":11}`)
			o.piping(atLeastOnce(counting("stream: ¤}", "stream: ¤, start: "+start+"}"))).does("apply -f -")
			o.sees("status ¤", " 3 aggregated")
		},
	})
}

func TestExactlyOnceIsRefusedOnTheServerWithBrokenBatches(t *testing.T) {
	t.Parallel()
	r := &rig{t: t, server: harness.NATSVersion(t, brokenBatches)}
	r.Client = inputClient(t, r.server.URL())
	wantDiagnosis(t, diagnosis(t, "--nats", r.server.URL(), "-f", countJob(t)), "problem stream OUT")
	r.send(1, 11)
	r.serve(countJob(t))
	r.wantStop("too old for atomic batches", "2.12", "sink.guarantee: at_least_once")
	r.want()
}

func TestExactlyOnceRunsOnTheNextServer(t *testing.T) {
	t.Parallel()
	r := &rig{t: t, server: harness.NATSVersion(t, oldestExactlyOnce)}
	r.Client = inputClient(t, r.server.URL())
	wantDiagnosis(t, diagnosis(t, "--nats", r.server.URL(), "-f", countJob(t)))
	r.send(1, 11)
	r.serve(countJob(t))
	r.want("[0,10)=1")
}

func TestLargeRecordsBehindALeafNode(t *testing.T) {
	t.Parallel()
	for name, version := range map[string]string{"oldest": oldestServer, "newest": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			link := harness.FreeAddress(t)
			hub := harness.NATSVersion(t, version, "jetstream {store_dir: data, domain: hub}", "leafnodes {listen: "+link+"}")
			r := &rig{t: t, Client: inputClient(t, hub.URL())}
			r.server = harness.NATSVersion(t, version, "server_name: leaf", "jetstream {store_dir: data, domain: edge}", `leafnodes {remotes: [{url: "nats://`+link+`"}]}`)
			awaitHub(t, r.server)

			large := func(second int) string {
				return fmt.Sprintf(`{"t":%d,"k":"a","pad":%q}`, second, strings.Repeat("x", 850_000))
			}
			r.Publish("in.a", large(1))
			start := r.Info("IN").TimeStamp.Format(time.RFC3339Nano)
			r.Publish("in.a", large(2), large(11))
			r.Publish("in.other", large(3))
			job := variant(t, sinkJob(t, "guarantee: at_least_once"), "stream: IN", "stream: IN, subjects: [in.a], start: "+start)
			r.serve("--js-domain", "hub", job)
			r.want("[0,10)=1")
			r.host.Stop()
			r.host.Restart() // which checks the message at its position
			r.Publish("in.a", large(21))
			r.want("[0,10)=1", "[10,20)=1")

			r.server.Kill() // completes the log
			if log := strings.Join(r.server.Lines(), "\n"); strings.Contains(log, "Maximum Message Payload Exceeded") {
				t.Errorf("the link was cut:\n%s", log)
			}
		})
	}
}

// awaitHub waits until the JetStream of domain hub answers through a leaf node.
func awaitHub(t *testing.T, leaf *harness.Server) {
	t.Helper()
	atLeaf := harness.Connect(t, leaf.URL())
	harness.Eventually(t, func() error {
		_, err := atLeaf.NC.Request("$JS.hub.API.INFO", nil, time.Second)
		return err
	})
}

// tieredRig has a single server in operator mode, whose one account has these tiers. It also returns the flags that log in.
func tieredRig(t *testing.T, tiers jwt.JetStreamTieredLimits) (r *rig, login []string) {
	t.Helper()
	t.Parallel()
	key := func(prefix nkeys.PrefixByte) (nkeys.KeyPair, string) {
		pair, err := nkeys.CreatePair(prefix)
		harness.Must(t, "make a key", err)
		public, err := pair.PublicKey()
		harness.Must(t, "get a public key", err)
		return pair, public
	}
	sign := func(claims jwt.Claims, signer nkeys.KeyPair) string {
		token, err := claims.Encode(signer)
		harness.Must(t, "sign claims", err)
		return token
	}
	operator, operatorID := key(nkeys.PrefixByteOperator)
	account, accountID := key(nkeys.PrefixByteAccount)
	_, systemID := key(nkeys.PrefixByteAccount)
	user, userID := key(nkeys.PrefixByteUser)
	limited := jwt.NewAccountClaims(accountID)
	limited.Limits.JetStreamTieredLimits = tiers
	seed, err := user.Seed()
	harness.Must(t, "get the user's seed", err)
	text, err := jwt.FormatUserConfig(sign(jwt.NewUserClaims(userID), account), seed)
	harness.Must(t, "write the credentials", err)
	creds := harness.File(t, "user.creds", string(text))

	r = &rig{t: t, server: harness.NATS(t, fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload {%[2]s: %q, %s: %q}",
		sign(jwt.NewOperatorClaims(operatorID), operator), systemID, sign(jwt.NewAccountClaims(systemID), operator), accountID, sign(limited, operator)))}
	r.Client = harness.Connect(t, r.server.URL(), nats.UserCredentials(creds))
	r.CreateStream(jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.>"}})
	return r, []string{"--nats", r.server.URL(), "--creds", creds}
}

func TestAHostRunsInAnAccountsOnlyTier(t *testing.T) {
	r, login := tieredRig(t, jwt.JetStreamTieredLimits{"R1": {DiskStorage: 1 << 30, Streams: 4, Consumer: -1}})
	wantDiagnosis(t, diagnosis(t, append(login, "-f", countJob(t))...))
	r.send(1, 11)
	r.serve(append(login, countJob(t))...)
	r.want("[0,10)=1")
}

func TestDoctorNamesTheTierThatIsInTheWay(t *testing.T) {
	_, login := tieredRig(t, jwt.JetStreamTieredLimits{"R1": {DiskStorage: 1 << 30, Streams: 2, Consumer: -1}})
	operator{t: t}.exits(1, "doctor", append(login, "-f", sinkJob(t, "replicas: 3"))...).has(
		"cannot create stream WASMARK_OBJECTS, since tier R1 of the account may have only 2",
		"cannot create stream OUT, since that needs tier R3 and the account has file storage only in tier R1")
}
