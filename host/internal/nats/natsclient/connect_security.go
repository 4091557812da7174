package natsclient

import (
	"errors"
	"fmt"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
)

// security turns the login and TLS settings into the client's options. Files
// are read again at each reconnect, so rotating one needs no restart.
func (o ConnectOptions) security() ([]nats.Option, error) {
	opts := []nats.Option{nats.UserInfo(o.User, string(o.Password)), nats.Token(string(o.Token))}
	key, err := o.keyLogin()
	if err != nil {
		return nil, err
	}
	opts = append(opts, key)
	if o.TLSCA != "" {
		opts = append(opts, named("tlsca", nats.RootCAs(o.TLSCA)))
	}
	if o.TLSCert != "" {
		opts = append(opts, named("tlscert and tlskey", nats.ClientCert(o.TLSCert, o.TLSKey)))
	}
	if o.TLSFirst {
		opts = append(opts, nats.TLSHandshakeFirst())
	}
	return opts, nil
}

// keyLogin is the option for a login by JWT or NKey, or nil, which the client skips.
func (o ConnectOptions) keyLogin() (nats.Option, error) {
	jwt := func() (string, error) { return string(o.JWT), nil }
	switch {
	case o.CredsContent != "":
		content := []byte(o.CredsContent)
		if err := checkCreds(o.Creds, content); err != nil {
			return nil, err
		}
		return nats.UserCredentialBytes(content), nil
	case o.Creds != "":
		content, err := os.ReadFile(o.Creds)
		if err != nil {
			return nil, fmt.Errorf("creds: %w", err)
		}
		defer clear(content)
		return nats.UserCredentials(o.Creds), checkCreds(o.Creds, content)
	case o.Seed != "":
		if _, err := nkeys.FromSeed([]byte(o.Seed)); err != nil {
			return nil, errors.New("seed: not an NKey seed, which starts with SU")
		}
		return nats.UserJWTAndSeed(string(o.JWT), string(o.Seed)), nil
	case o.NKey != "":
		nkey, err := o.nkeyLogin()
		if err != nil {
			return nil, fmt.Errorf("nkey: read a user's seed from %s: %w", o.NKey, err)
		}
		if o.JWT == "" {
			return nkey, nil
		}
		return func(opts *nats.Options) error {
			err := nkey(opts)
			opts.Nkey, opts.UserJWT = "", jwt // the JWT names the key, which only signs
			return err
		}, nil
	case o.JWT != "":
		bearer := func([]byte) ([]byte, error) { return nil, nil }
		return nats.UserJWT(jwt, bearer), nil
	}
	return nil, nil
}

func (o ConnectOptions) nkeyLogin() (nats.Option, error) {
	if o.NKeyContent == "" {
		return nats.NkeyOptionFromSeed(o.NKey)
	}
	pair, err := nkeys.ParseDecoratedUserNKey([]byte(o.NKeyContent))
	if err != nil {
		return nil, err
	}
	public, err := pair.PublicKey()
	return nats.Nkey(public, pair.Sign), err
}

// checkCreds stops the client from sending the server a file that is not a
// credentials file, as it would if it found no JWT in it.
func checkCreds(name string, content []byte) error {
	jwt, _ := nkeys.ParseDecoratedJWT(content)
	if _, err := nkeys.ParseDecoratedUserNKey(content); err != nil || jwt == string(content) {
		return fmt.Errorf("creds: %s does not hold a user's JWT and seed (a file with only a seed goes in --nkey)", name)
	}
	return nil
}

func named(setting string, option nats.Option) nats.Option {
	return func(opts *nats.Options) error {
		if err := option(opts); err != nil {
			return fmt.Errorf("%s: %w", setting, err)
		}
		return nil
	}
}
