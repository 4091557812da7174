package natsclient_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
)

// sure is for making keys and certificates, which fails only if the test is wrong.
func sure[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func embedded(content []byte) string {
	return "data:;base64," + base64.StdEncoding.EncodeToString(content)
}

// contextFlag names a nats CLI context that has a server and one more field.
func contextFlag(t *testing.T, url, field, value string) string {
	t.Helper()
	return "--context=" + tempFile(t, fmt.Sprintf(`{"url": %q, %q: %q}`, url, field, value))
}

func TestConnectWithNKey(t *testing.T) {
	user := sure(nkeys.CreateUser())
	s := configuredServer(t, withJetStream+fmt.Sprintf("authorization {users: [{nkey: %s}]}", sure(user.PublicKey())))
	seed := tempFile(t, string(sure(user.Seed())))
	mustOpen(t, urlFlag(s), "NATS_NKEY="+seed)
	mustOpen(t, contextFlag(t, s.ClientURL(), "nkey", embedded(sure(user.Seed()))))
	mustRefuse(t, "seed from the embedded data", contextFlag(t, s.ClientURL(), "nkey", embedded([]byte("hunter2"))))
	mustRefuse(t, "refused the credentials", urlFlag(s), "--nkey="+tempFile(t, string(sure(sure(nkeys.CreateUser()).Seed()))))
	mustRefuse(t, "nkey: read a user's seed", urlFlag(s), "--nkey="+tempFile(t, "hunter2"))
	mustRefuse(t, "goes in --nkey", urlFlag(s), "--creds="+seed)
}

func TestConnectInOperatorMode(t *testing.T) {
	operator, system, account := sure(nkeys.CreateOperator()), sure(nkeys.CreateAccount()), sure(nkeys.CreateAccount())
	systemID, accountID := sure(system.PublicKey()), sure(account.PublicKey())
	claims := jwt.NewAccountClaims(accountID)
	claims.Limits.DiskStorage = jwt.NoLimit
	s := configuredServer(t, withJetStream+fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload {%s: %q, "+
		"%s: %q}",
		sure(jwt.NewOperatorClaims(sure(operator.PublicKey())).Encode(operator)), systemID,
		systemID, sure(jwt.NewAccountClaims(systemID).Encode(operator)), accountID, sure(claims.Encode(operator))))

	user := sure(nkeys.CreateUser())
	seed := sure(user.Seed())
	userClaims := jwt.NewUserClaims(sure(user.PublicKey()))
	token := sure(userClaims.Encode(account))
	mustOpen(t, urlFlag(s), "NATS_CREDS="+tempFile(t, string(sure(jwt.FormatUserConfig(token, seed)))))
	creds := sure(jwt.FormatUserConfig(token, seed))
	t.Setenv("MY_CREDS", string(creds))
	for _, reference := range []string{embedded(creds), "env://MY_CREDS", "file://" + tempFile(t, string(creds))} {
		mustOpen(t, contextFlag(t, s.ClientURL(), "creds", reference))
	}
	mustRefuse(t, "creds: the embedded data does not hold", contextFlag(t, s.ClientURL(), "creds", embedded(seed)))
	mustOpen(t, urlFlag(s), "NATS_JWT="+token, "NATS_SEED="+string(seed))
	mustOpen(t, urlFlag(s), "--jwt="+token, "--nkey="+tempFile(t, string(seed)))
	mustRefuse(t, "refused the credentials", urlFlag(s), "--jwt="+token)
	mustRefuse(t, "seed: not an NKey seed", urlFlag(s), "--jwt="+token, "--seed=hunter2")
	mustRefuse(t, "creds: open ", urlFlag(s), "--creds="+filepath.Join(t.TempDir(), "gone"))

	userClaims.BearerToken = true
	mustOpen(t, urlFlag(s), "--jwt="+sure(userClaims.Encode(account)))
}

type certificate struct {
	cert              *x509.Certificate
	key               ed25519.PrivateKey
	certFile, keyFile string
}

// issueCertificate makes an authority if issuer is nil, and else a certificate for ip.
func issueCertificate(t *testing.T, issuer *certificate, ip string) *certificate {
	t.Helper()
	public, key, _ := ed25519.GenerateKey(rand.Reader)
	c := &certificate{key: key, cert: &x509.Certificate{
		Subject: pkix.Name{CommonName: "test " + ip}, NotAfter: time.Now().Add(time.Hour), IsCA: issuer == nil, BasicConstraintsValid: true,
	}}
	if issuer == nil {
		issuer = c
	} else {
		c.cert.IPAddresses = []net.IP{net.ParseIP(ip)}
	}
	der := sure(x509.CreateCertificate(rand.Reader, c.cert, issuer.cert, public, issuer.key))
	c.certFile = tempFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	c.keyFile = tempFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: sure(x509.MarshalPKCS8PrivateKey(key))})))
	return c
}

func TestConnectWithTLS(t *testing.T) {
	ca := issueCertificate(t, nil, "")
	own := issueCertificate(t, ca, "127.0.0.1")
	trust := "--tlsca=" + ca.certFile
	serve := func(c *certificate, more string) string {
		return urlFlag(configuredServer(t, withJetStream+
			fmt.Sprintf("tls {cert_file: %q, key_file: %q, ca_file: %q, timeout: 60, %s}", c.certFile, c.keyFile, ca.certFile, more)))
	}

	plain := serve(own, "")
	mustOpen(t, plain, trust)
	mustRefuse(t, "with --tlsca", plain)
	mustRefuse(t, "leave out --tlsfirst", plain, trust, "--tlsfirst")
	mustRefuse(t, "tlsca: ", plain, "--tlsca="+own.keyFile)
	mustRefuse(t, "certificate lists", serve(issueCertificate(t, ca, "127.0.0.2"), ""), trust)
	mustRefuse(t, "turn on TLS", urlFlag(configuredServer(t, withJetStream)), trust)

	mutual := serve(own, "verify: true")
	mustOpen(t, mutual, "NATS_CA="+ca.certFile, "NATS_CERT="+own.certFile, "NATS_KEY="+own.keyFile)
	mustRefuse(t, "--tlscert and --tlskey", mutual, trust)
	mustRefuse(t, "tlscert and tlskey: ", mutual, trust, "--tlscert="+own.certFile, "--tlskey="+ca.keyFile)

	first := serve(own, "handshake_first: true")
	mustOpen(t, first, trust, "--tlsfirst")
	mustRefuse(t, "add --tlsfirst", strings.Replace(first, "tls://", "nats://", 1), "--timeout=50ms")
}
