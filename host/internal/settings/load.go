package settings

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/knadh/koanf/providers/confmap"
	"github.com/knadh/koanf/providers/env/v2"
	"github.com/knadh/koanf/providers/posflag"
	"github.com/knadh/koanf/v2"
	"github.com/spf13/pflag"
)

// A layer is a source of settings. Later ones win.
type layer int

const (
	fromDefault layer = iota
	fromContext
	fromNATSEnv
	fromFile
	fromEnv
	fromFlag
)

// A rawValue is a setting as it was written, with the place where it was written. Its fields are exported
// because koanf copies values by reflection.
type rawValue struct {
	Text   string
	Origin string
	Layer  layer
	// Content is set if a reference stands for a file. Text then describes the reference.
	Content Secret
}

// rawValues holds, for each key, the value from the highest layer that sets it.
type rawValues map[string]rawValue

func (e rawValues) has(name string) bool { return e[name].Text != "" }

// errorf returns an error about the named setting, which starts with where it was set.
func (e rawValues) errorf(name, format string, args ...any) error {
	where := e[name].Origin
	if l := e[name].Layer; l == fromFile || l == fromContext || l == fromDefault {
		where += ": " + name
	}
	return fmt.Errorf("%s: %w", where, fmt.Errorf(format, args...))
}

// Load reads and checks the settings. fs has been through AddFlags or
// AddConnectionFlags, and parsed.
func Load(fs *pflag.FlagSet) (Settings, error) {
	file, err := readFile(configPath(fs))
	if err != nil {
		return Settings{}, err
	}
	e, err := merge(
		variables(fromNATSEnv, func(k key) string { return k.natsEnv }),
		confmap.Provider(file, ""),
		variables(fromEnv, key.env),
		flags(fs),
	)
	if err != nil {
		return Settings{}, err
	}
	if err := e.addContext(); err != nil {
		return Settings{}, err
	}
	if err := e.chooseBroker(); err != nil {
		return Settings{}, err
	}
	e.chooseLogin()
	if err := e.checkPairs(); err != nil {
		return Settings{}, err
	}
	if err := e.resolveReferences(); err != nil {
		return Settings{}, err
	}
	e.addOpenLineageVariables()
	return e.parse()
}

func configPath(fs *pflag.FlagSet) string {
	if f := fs.Lookup("config"); f != nil && isOwn(f) && f.Changed {
		return f.Value.String()
	}
	return os.Getenv("WASMARK_CONFIG")
}

func merge(layers ...koanf.Provider) (rawValues, error) {
	k := koanf.New(".")
	for _, l := range layers {
		if err := k.Load(l, nil); err != nil {
			return nil, fmt.Errorf("read settings: %w", err)
		}
	}
	e := rawValues{}
	for name, v := range k.All() {
		e[name] = v.(rawValue)
	}
	return e, nil
}

// variables skips unknown names, since other commands and container platforms
// set variables that start the same way, and empty values, as the nats CLI does.
func variables(l layer, variable func(key) string) koanf.Provider {
	return env.Provider("", env.Opt{TransformFunc: func(name, text string) (string, any) {
		i := slices.IndexFunc(keys, func(k key) bool { return variable(k) == name })
		if i < 0 || name == "" || text == "" {
			return "", nil
		}
		return keys[i].name, rawValue{Text: text, Origin: name, Layer: l}
	}})
}

func flags(fs *pflag.FlagSet) koanf.Provider {
	return posflag.ProviderWithFlag(fs, ".", nil, func(f *pflag.Flag) (string, any) {
		if !isOwn(f) {
			return "", nil
		}
		return f.Name, rawValue{Text: f.Value.String(), Origin: "--" + f.Name, Layer: fromFlag}
	})
}

// chooseBroker removes the URL if the broker is the embedded one, together with the options that only an
// external broker can use.
func (e rawValues) chooseBroker() error {
	if e.has("nats") && e["nats"].Text != "embedded" {
		return nil
	}
	chosenAt := e["nats"].Layer
	delete(e, "nats")
	for _, k := range keys {
		if k.scope != external || !e.has(k.name) {
			continue
		}
		// A nats CLI variable may be meant only for the CLI, so it is dropped silently. A Wasmark setting that has no
		// effect is an error.
		if l := e[k.name].Layer; l >= fromFile && l >= chosenAt && e[k.name].Text != "false" {
			return e.errorf(k.name, "the embedded broker has no use for this: name the server with --nats URL")
		}
		delete(e, k.name)
	}
	return nil
}

// logins are the ways to log in, each with the keys that make it up.
var logins = [][]string{{"user", "password"}, {"token"}, {"creds"}, {"nkey"}, {"jwt", "seed"}}

// chooseLogin keeps the logins of the highest layer that has any, so that
// --creds replaces a context's password instead of being sent with it.
func (e rawValues) chooseLogin() {
	layerOf := func(login []string) (l layer) {
		for _, name := range login {
			if e.has(name) {
				l = max(l, e[name].Layer)
			}
		}
		return l
	}
	var top layer
	for _, login := range logins {
		top = max(top, layerOf(login))
	}
	for _, login := range logins {
		if layerOf(login) < top {
			for _, name := range login {
				delete(e, name)
			}
		}
	}
	// To the nats CLI, a user without a password is a token.
	if e.has("user") && !e.has("password") && !e.has("token") {
		e["token"] = e["user"]
		delete(e, "user")
	}
}

func (e rawValues) checkPairs() error {
	needs := [][2]string{
		{"password", "user"}, {"seed", "jwt"},
		{"tlscert", "tlskey"}, {"tlskey", "tlscert"},
		{"api-cert", "api-key"}, {"api-key", "api-cert"},
	}
	for _, p := range needs {
		if e.has(p[0]) && !e.has(p[1]) {
			return e.errorf(p[0], "needs %s as well", p[1])
		}
	}
	for _, p := range [][2]string{{"creds", "nkey"}, {"creds", "jwt"}, {"js-domain", "js-api-prefix"}} {
		if e.has(p[0]) && e.has(p[1]) {
			return e.errorf(p[0], "cannot be used with %s (from %s): keep one", p[1], e[p[1]].Origin)
		}
	}
	return nil
}

func (e rawValues) parse() (Settings, error) {
	var s Settings
	var errs []error
	for _, k := range keys {
		if !e.has(k.name) {
			e[k.name] = rawValue{Text: k.initial, Origin: "default", Layer: fromDefault}
		}
		if !e.has(k.name) || e[k.name].Content != "" {
			continue
		}
		if err := k.set(&s, e[k.name].Text); err != nil {
			errs = append(errs, e.errorf(k.name, "%w", err))
		}
	}
	if len(errs) > 0 {
		return Settings{}, errors.Join(errs...)
	}
	if creds := e["creds"]; creds.Content != "" {
		s.NATS.Creds, s.NATS.CredsContent = creds.Text, creds.Content
	}
	if nkey := e["nkey"]; nkey.Content != "" {
		s.NATS.NKey, s.NATS.NKeyContent = nkey.Text, nkey.Content
	}
	var err error
	s.OpenLineage.URL, err = eventsURL(s.OpenLineage.URL, e["openlineage-endpoint"].Text)
	if err != nil {
		return Settings{}, e.errorf("openlineage-endpoint", "%w", err)
	}
	if s.Listen != "" && !Loopback(s.Listen) && !s.API.HasTokens() {
		return Settings{}, e.errorf("listen", "%q can be reached from other machines, so the HTTP API needs a token: "+
			"set WASMARK_API_ADMIN_TOKEN, or use 127.0.0.1:PORT", s.Listen)
	}
	if s.API.ReadToken != "" && s.API.ReadToken == s.API.AdminToken {
		return Settings{}, e.errorf("api-read-token", "is the same as api-admin-token, so it could change everything: give each its own")
	}
	if !s.Embedded() {
		s.NATS.URLOrigin = e["nats"].Origin
	}
	if s.Name == "" {
		s.Name, err = os.Hostname()
		if err != nil {
			return Settings{}, fmt.Errorf("read the hostname (or set --name): %w", err)
		}
	}
	return s, nil
}
