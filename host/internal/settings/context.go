package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A natsContext is a file that the nats CLI saved. It is read here because
// the library for it cannot read one without connecting, and whether to use a
// context depends on the servers in it.
type natsContext struct {
	origin string
	fields map[string]any
}

// contextFields maps a context's fields to our keys.
var contextFields = map[string]string{
	"url": "nats", "user": "user", "password": "password", "token": "token",
	"creds": "creds", "nkey": "nkey", "user_jwt": "jwt", "user_seed": "seed",
	"cert": "tlscert", "key": "tlskey", "ca": "tlsca", "tls_first": "tlsfirst",
	"inbox_prefix": "inbox-prefix", "jetstream_domain": "js-domain", "jetstream_api_prefix": "js-api-prefix",
}

// addContext fills in what the other layers left unset, from the context that
// was asked for. Otherwise it uses the CLI's selected context, but only if that
// lists the servers that were asked for: selecting a context never redirects a
// host, and its credentials go to no other server.
func (e rawValues) addContext() error {
	server, named := e["nats"]
	if named && (server.Text == "" || server.Text == "embedded") {
		return nil
	}
	if e.has("context") {
		c, err := readContext(e["context"].Text)
		if err != nil {
			return e.errorf("context", "%w", err)
		}
		if !named && c.text("url") == "" {
			return e.errorf("context", "%s names no server: add --nats URL", c.origin)
		}
		return c.fill(e)
	}
	if c, ok := selectedContext(); ok && URLs(server.Text).within(URLs(c.text("url"))) {
		return c.fill(e)
	}
	return nil
}

func (c natsContext) fill(e rawValues) error {
	for _, field := range []string{"socks_proxy", "nsc", "windows_cert_store"} {
		if c.text(field) != "" {
			return fmt.Errorf("%s: %s is not supported: use a context without it", c.origin, field)
		}
	}
	for field, name := range contextFields {
		text := c.text(field)
		if field == "creds" || field == "nkey" && strings.HasPrefix(text, "file://") {
			text = os.ExpandEnv(text)
		}
		if _, set := e[name]; !set && text != "" {
			e[name] = rawValue{Text: text, Origin: c.origin, Layer: fromContext}
		}
	}
	return nil
}

func (c natsContext) text(field string) string {
	if v := c.fields[field]; v != nil {
		return fmt.Sprint(v)
	}
	return ""
}

// selectedContext treats a selection that cannot be read as none, since nobody
// asked for it.
func selectedContext() (natsContext, bool) {
	dir, err := natsConfigDir()
	if err != nil {
		return natsContext{}, false
	}
	name, err := readBounded(filepath.Join(dir, "context.txt"))
	if err != nil {
		return natsContext{}, false
	}
	c, err := readContext(strings.TrimSpace(string(name)))
	return c, err == nil
}

func readContext(name string) (natsContext, error) {
	path := name
	if !strings.ContainsAny(name, `/\`) && filepath.Ext(name) != ".json" {
		dir, err := natsConfigDir()
		if err != nil {
			return natsContext{}, err
		}
		path = filepath.Join(dir, "context", name+".json")
	}
	data, err := readBounded(path)
	if err != nil && mayBeSecret(name) {
		return natsContext{}, errors.New("no context can be read under this name, which is not shown because it may hold a secret: " +
			"`nats context ls` lists them")
	}
	if errors.Is(err, fs.ErrNotExist) {
		return natsContext{}, fmt.Errorf("there is no context %q at %s: `nats context ls` lists them", name, path)
	}
	if err != nil {
		return natsContext{}, err
	}
	c := natsContext{origin: fmt.Sprintf("context %q", name)}
	if json.Unmarshal(data, &c.fields) != nil {
		return natsContext{}, fmt.Errorf("%s is not a JSON object: save it again with `nats context save`", path)
	}
	return c, nil
}

// natsConfigDir is under ~/.config on every system, as the nats CLI has it.
func natsConfigDir() (string, error) {
	if dir := os.Getenv("XDG_CONFIG_HOME"); dir != "" {
		return filepath.Join(dir, "nats"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("find the nats CLI's contexts: %w", err)
	}
	return filepath.Join(home, ".config", "nats"), nil
}
