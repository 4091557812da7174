package natsclient_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
)

// tieredAccounts returns the config of a server in operator mode, and a --creds flag for each account.
func tieredAccounts(t *testing.T, accounts ...jwt.JetStreamTieredLimits) (config string, logins []string) {
	t.Helper()
	operator := sure(nkeys.CreateOperator())
	system := sure(sure(nkeys.CreateAccount()).PublicKey())
	preload := fmt.Sprintf("%s: %q\n", system, sure(jwt.NewAccountClaims(system).Encode(operator)))
	for _, tiers := range accounts {
		account, user := sure(nkeys.CreateAccount()), sure(nkeys.CreateUser())
		claims := jwt.NewAccountClaims(sure(account.PublicKey()))
		claims.Limits.JetStreamTieredLimits = tiers
		preload += fmt.Sprintf("%s: %q\n", claims.Subject, sure(claims.Encode(operator)))
		creds := sure(jwt.FormatUserConfig(sure(jwt.NewUserClaims(sure(user.PublicKey())).Encode(account)), sure(user.Seed())))
		logins = append(logins, "--creds="+tempFile(t, string(creds)))
	}
	own := sure(jwt.NewOperatorClaims(sure(operator.PublicKey())).Encode(operator))
	return fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload {\n%s}\n", own, system, preload), logins
}

func TestAccountsWithTiers(t *testing.T) {
	tier := func(bytes, streams int64) jwt.JetStreamLimits {
		return jwt.JetStreamLimits{DiskStorage: bytes, Streams: streams, Consumer: -1}
	}
	config, logins := tieredAccounts(t,
		jwt.JetStreamTieredLimits{"R3": tier(1<<20, 1)},
		jwt.JetStreamTieredLimits{"R1": tier(1<<20, -1)},
		jwt.JetStreamTieredLimits{"R1": tier(5<<20, -1), "R3": tier(1<<20, -1)})
	at := urlFlag(startCluster(t, config).servers[0])
	ctx, s := t.Context(), jetstream.Config{Name: "S", Subjects: []string{"s.>"}, Atomic: true}

	for i, replicas := range []int{3, 1, 3} {
		c, log := mustOpen(t, at, logins[i])
		mustCreate(t, c, s)
		sure(c.Publish(ctx, "S", jetstream.Message{Subject: "s.a", Data: make([]byte, 100_000)}))
		consumer := sure(c.Consume(ctx, "S", nil, 1))
		if got := sure(consumer.Read(ctx)); len(got) != 1 {
			t.Errorf("account %d: the consumer gave %d messages", i, len(got))
		}
		consumer.Close()
		info := sure(c.Info(ctx, "S"))
		if warned := strings.Contains(log.String(), "created with one replica"); info.Replicas != replicas || warned != (replicas == 1) {
			t.Errorf("account %d: %d replicas, want %d; the log says:\n%s", i, info.Replicas, replicas, log)
		}
		pollUntil(t, "the usage is that of one replica", func() bool {
			return sure(c.Usage(ctx, "S")) == jetstream.Usage{Used: int64(info.Bytes), Limit: 1 << 20}
		})
		if i == 2 {
			fillUp(t, c)
		}
	}

	c, _ := mustOpen(t, at, logins[0])
	for replicas, want := range map[int]string{0: "tier R3 of the account allows 1",
		1: "needs tier R1, and the account has file storage only in tier R3"} {
		if err := c.Create(ctx, jetstream.Config{Name: "T", Replicas: replicas}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// fillUp stores in S until that is refused, and checks that single messages and batches say why.
func fillUp(t *testing.T, c *natsclient.Conn) {
	t.Helper()
	large := jetstream.Message{Subject: "s.a", Data: make([]byte, 100_000)}
	var err error
	pollUntil(t, "a write is refused", func() bool {
		_, err = c.Publish(t.Context(), "S", large)
		return err != nil
	})
	_, first := c.PublishAtomic(t.Context(), "S", []jetstream.Message{large, marker(0)})
	_, middle := c.PublishAtomic(t.Context(), "S", []jetstream.Message{{Subject: "s.a"}, large, marker(0)})
	for _, err := range []error{err, first, middle} {
		if !errors.Is(err, jetstream.ErrStorageFull) || !errors.Is(err, jetstream.ErrRefused) {
			t.Errorf("a write to full storage: %v", err)
		}
	}
}

// The limit of an account is checked before a message is stored, and that of a server afterwards.
var smallStorage = map[string]string{
	"account": "jetstream {}\nno_auth_user: u\naccounts {A: {jetstream: {max_file: 1MB}, users: [{user: u}]}}",
	"server":  "jetstream {max_file_store: 1MB}",
}

func withSmallStorage(t *testing.T, whose string) *natsclient.Conn {
	t.Helper()
	c, _ := mustOpen(t, urlFlag(configuredServer(t, smallStorage[whose])))
	mustCreate(t, c, jetstream.Config{Name: "S", Subjects: []string{"s.>"}, Atomic: true})
	return c
}

func TestFullStorageIsNamed(t *testing.T) {
	for whose, limit := range map[string]int64{"account": 1 << 20, "server": 0} {
		c := withSmallStorage(t, whose)
		fillUp(t, c)
		if got, want := sure(c.Usage(t.Context(), "S")), (jetstream.Usage{Used: int64(sure(c.Info(t.Context(), "S")).Bytes),
			Limit: limit}); got != want {
			t.Errorf("%s: the usage is %+v, want %+v", whose, got, want)
		}
	}
}

// A single server checks its limits again for each message as it commits a batch, and stops at the first that does not fit.
// An account tells its limit, so there the batch is not sent. A server does not, so there it is completed later.
func TestABatchThatDoesNotFitIsStoredOnceInTheEnd(t *testing.T) {
	for whose := range smallStorage {
		t.Run(whose, func(t *testing.T) {
			c, ctx := withSmallStorage(t, whose), t.Context()
			sure(c.Publish(ctx, "S", jetstream.Message{Subject: "s.ballast", Data: make([]byte, 800_000)}))
			batch := append(slices.Repeat([]jetstream.Message{{Subject: "s.result", Data: make([]byte, 50_000)}}, 10), marker(0))
			_, err := c.PublishAtomic(ctx, "S", batch)
			if held := sure(c.Info(ctx, "S")).Msgs; err == nil || errors.Is(err, jetstream.ErrRefused) != (held == 1) ||
				whose == "account" && held != 1 {
				t.Errorf("the batch that did not fit: %v, with %d messages held", err, held)
			}
			if _, err := c.PublishAtomic(ctx, "S", batch); !errors.Is(err, jetstream.ErrStorageFull) {
				t.Errorf("the next try: %v", err)
			}
			if err := c.Purge(ctx, "S", "s.ballast", 2); err != nil {
				t.Fatal(err)
			}
			if _, err := c.PublishAtomic(ctx, "S", batch); err != nil && !errors.Is(err, jetstream.ErrConflict) {
				t.Errorf("the try with room: %v", err)
			}
			sure(c.Last(ctx, "S", "s.marker"))
			if held := sure(c.Info(ctx, "S")).Msgs; held != uint64(len(batch)) {
				t.Errorf("the stream holds %d messages of a batch of %d", held, len(batch))
			}
		})
	}
}

func TestABatchPastTheServersLimitIsNamed(t *testing.T) {
	c, _ := mustOpen(t, urlFlag(configuredServer(t, "jetstream {limits {batch {max_msgs: 3}}}")))
	mustCreate(t, c, jetstream.Config{Name: "S", Subjects: []string{"s.>"}, Atomic: true})
	batch := func(messages int) []jetstream.Message {
		return append(slices.Repeat([]jetstream.Message{{Subject: "s.result"}}, messages-1), marker(0))
	}
	// The message that crosses the limit is the last one, which asks for an answer, or one before it, which does not.
	for _, messages := range []int{4, 10} {
		if _, err := c.PublishAtomic(t.Context(), "S", batch(messages)); !errors.Is(err, jetstream.ErrBatchTooLarge) ||
			!errors.Is(err, jetstream.ErrRefused) {
			t.Errorf("a batch of %d: %v", messages, err)
		}
	}
	if seq := sure(c.PublishAtomic(t.Context(), "S", batch(3))); seq != 3 {
		t.Errorf("a batch at the limit ends at %d", seq)
	}
}
