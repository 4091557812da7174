package natsclient

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
)

var errNoAnswer = errors.New("JetStream did not answer")

// explain describes a failure to connect: the address, the setting that gave it, the cause and the fix.
func (o ConnectOptions) explain(err error) error {
	if is[*url.Error](err) {
		err = errors.New("not a NATS URL") // the parser's error quotes any password
	}
	where := o.URL.String()
	if o.URLOrigin != "" {
		where += " (from " + o.URLOrigin + ")"
	}
	if fix := o.fix(err); fix != "" {
		return fmt.Errorf("connect to NATS at %s: %w; %s", where, err, fix)
	}
	return fmt.Errorf("connect to NATS at %s: %w", where, err)
}

func (o ConnectOptions) fix(err error) string {
	text := strings.ToLower(err.Error()) // the client passes some causes on only as text
	switch {
	case errors.Is(err, nats.ErrNoServers):
		return "the connection was refused: start a server there or correct the URL (`wasmark serve --nats embedded` runs its own)"
	case is[*net.DNSError](err):
		return "check the host's name in the URL"

	case is[x509.UnknownAuthorityError](err):
		return "give the authority that signed the server's certificate with --tlsca"
	case is[x509.HostnameError](err):
		return "use a name in the URL that the server's certificate lists"
	case is[*tls.CertificateVerificationError](err):
		return "check the server's certificate, --tlsca and this machine's clock"
	case errors.Is(err, nats.ErrSecureConnWanted):
		return "turn on TLS in the server, or use a nats:// URL without the TLS settings"
	case is[tls.RecordHeaderError](err):
		return "the server greets before it starts TLS: leave out --tlsfirst"
	case errors.Is(err, nats.ErrTLS), strings.Contains(text, "tls: "):
		return "the server may want a client certificate that it trusts: give one with --tlscert and --tlskey"

	case errors.Is(err, nats.ErrAuthExpired), errors.Is(err, nats.ErrAuthRevoked), errors.Is(err, nats.ErrAccountAuthExpired):
		return "get new credentials"
	case errors.Is(err, nats.ErrAuthorization), errors.Is(err, nats.ErrNkeysNotSupported):
		if o.User+o.Creds+o.NKey+string(o.Token+o.JWT) == "" && !strings.Contains(string(o.URL), "@") {
			return "the server wants credentials: give --creds, --nkey, --user and --password, --token or --context"
		}
		return "the server refused the credentials: check that they are current, and of the kind it takes"

	case errors.Is(err, natsjs.ErrJetStreamNotEnabledForAccount):
		return "turn on JetStream for this user's account, and for the server (nats-server -js)"
	case errors.Is(err, natsjs.ErrJetStreamNotEnabled):
		if name := o.JSDomain + o.JSAPIPrefix; name != "" {
			return fmt.Sprintf("nothing answers for %q: check --js-domain or --js-api-prefix", name)
		}
		return "start the server with JetStream (nats-server -js), or name a domain that has it with --js-domain"
	case errors.Is(err, errNoAnswer):
		return "check that most of the cluster's servers are up, so that it can elect a leader"

	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, io.EOF), errors.Is(err, nats.ErrNoInfoReceived),
		strings.Contains(text, "i/o timeout"):
		return "no NATS server greeted us: check the address and any firewall, and add --tlsfirst if the server starts with TLS"
	}
	return ""
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
