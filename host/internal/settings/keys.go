package settings

import (
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

type scope int

const (
	hosting    scope = iota // only for a command that runs a host
	connecting              // for every command that connects
	external                // the same, but meaningless for the embedded broker
)

// A key is one setting. Its name serves in the file, as a flag and, in upper
// case after WASMARK_, as a variable.
type key struct {
	name    string
	scope   scope
	natsEnv string // the variable of the nats CLI, or of OpenLineage's clients
	initial string
	usage   string
	set     func(s *Settings, text string) error
}

var keys = []key{
	{"nats", connecting, "NATS_URL", "", "`URL` of NATS servers, with commas between, or \"embedded\" (the default)",
		into(parseURLs, func(s *Settings) *URLs { return &s.NATS.URL })},
	{"context", connecting, "NATS_CONTEXT", "", "`name` or file of a nats CLI context",
		func(*Settings, string) error { return nil }},
	{"user", connecting, "NATS_USER", "", "NATS user `name`",
		into(verbatim, func(s *Settings) *string { return &s.NATS.User })},
	{"password", connecting, "NATS_PASSWORD", "", "NATS `password`",
		into(verbatim, func(s *Settings) *Secret { return &s.NATS.Password })},
	{"token", connecting, "NATS_TOKEN", "", "NATS `token`",
		into(verbatim, func(s *Settings) *Secret { return &s.NATS.Token })},
	{"creds", external, "NATS_CREDS", "", "NATS credentials `file`",
		into(parseKeyFile, func(s *Settings) *string { return &s.NATS.Creds })},
	{"nkey", external, "NATS_NKEY", "", "`file` that holds an NKey seed",
		into(parseKeyFile, func(s *Settings) *string { return &s.NATS.NKey })},
	{"jwt", external, "NATS_JWT", "", "NATS user `JWT`, with --seed",
		into(verbatim, func(s *Settings) *Secret { return &s.NATS.JWT })},
	{"seed", external, "NATS_SEED", "", "NKey `seed` that signs for --jwt",
		into(verbatim, func(s *Settings) *Secret { return &s.NATS.Seed })},
	{"tlscert", external, "NATS_CERT", "", "client certificate `file`",
		into(parseKeyFile, func(s *Settings) *string { return &s.NATS.TLSCert })},
	{"tlskey", external, "NATS_KEY", "", "`file` that holds the client certificate's key",
		into(parseKeyFile, func(s *Settings) *string { return &s.NATS.TLSKey })},
	{"tlsca", external, "NATS_CA", "", "`file` of certificate authorities to trust",
		into(parseKeyFile, func(s *Settings) *string { return &s.NATS.TLSCA })},
	{"tlsfirst", external, "", "", "start TLS before the server's greeting",
		into(parseBool, func(s *Settings) *bool { return &s.NATS.TLSFirst })},
	{"inbox-prefix", connecting, "", "", "`subject` under which replies come back, instead of _INBOX",
		into(parseSubject, func(s *Settings) *string { return &s.NATS.InboxPrefix })},
	{"js-domain", external, "", "", "JetStream `domain`",
		into(parseToken, func(s *Settings) *string { return &s.NATS.JSDomain })},
	{"js-api-prefix", external, "", "", "`subject` under which the JetStream API is imported",
		into(parseSubject, func(s *Settings) *string { return &s.NATS.JSAPIPrefix })},
	{"timeout", connecting, "NATS_TIMEOUT", "5s", "`duration` to wait for a connection or a reply",
		into(atLeast(limit.MinInterval), func(s *Settings) *time.Duration { return &s.NATS.Timeout })},
	{"prefix", connecting, "", "WASMARK", "`name` that starts the names of the host's own streams",
		into(parsePrefix, func(s *Settings) *string { return &s.Prefix })},

	{"data-dir", hosting, "", "./wasmark-data", "`folder` where the embedded broker keeps its data",
		into(parsePath, func(s *Settings) *string { return &s.DataDir })},
	{"nats-listen", hosting, "", "127.0.0.1:4222", "`address` of the embedded broker; port 0 picks a free one",
		into(parseAddress, func(s *Settings) *string { return &s.NATSListen })},
	{"sync", hosting, "", "2m", "`duration` between the embedded broker's disk syncs, or \"always\"",
		into(parseSync, func(s *Settings) *time.Duration { return &s.Sync })},
	{"replicas", hosting, "", "0", "`number` of copies of the host's own data; 0 is one, or three on a cluster",
		into(parseReplicas, func(s *Settings) *int { return &s.Replicas })},
	{"name", hosting, "", "", "`name` of this host (default: the hostname)",
		into(parseName, func(s *Settings) *string { return &s.Name })},
	{"labels", hosting, "", "", "`labels` of this host, for pipelines' placement: zone=a,disk=ssd",
		into(parseLabels, func(s *Settings) *map[string]string { return &s.Labels })},
	{"max-pipelines", hosting, "", "10000", "`number` of pipelines and shards at which this host takes no more; 0 is no limit",
		into(parseCount, func(s *Settings) *int { return &s.MaxPipelines })},
	{"max-memory", hosting, "", "",
		"`size` of memory that this host keeps below, by moving state to disk and taking no more pipelines " +
			"(default: 90% of the machine's or the container's)",
		into(parseSize, func(s *Settings) *int64 { return &s.MaxMemory })},
	{"state-dir", hosting, "", "", "`folder` for the state that does not fit into memory (default: in the user's cache folder)",
		into(parsePath, func(s *Settings) *string { return &s.StateDir })},
	{"lease", hosting, "", "12s", "`duration` after which a silent host's pipelines move",
		into(atLeast(limit.MinLease), func(s *Settings) *time.Duration { return &s.Lease })},
	{"checkpoint-interval", hosting, "", "30s", "`duration` between checkpoints of a busy pipeline",
		into(atLeast(limit.MinInterval), func(s *Settings) *time.Duration { return &s.CheckpointInterval })},
	{"listen", hosting, "", DefaultListen, "`address` of the HTTP API, or \"off\"; any but loopback needs a token",
		into(parseListen, func(s *Settings) *string { return &s.Listen })},
	{"api-admin-token", hosting, "", "", "`token` that may do everything through the HTTP API",
		into(parseAPIToken, func(s *Settings) *Secret { return &s.API.AdminToken })},
	{"api-read-token", hosting, "", "", "`token` that may only look",
		into(parseAPIToken, func(s *Settings) *Secret { return &s.API.ReadToken })},
	{"api-tokens", hosting, "", "", "`file` of named tokens, each with a role and a scope; SIGHUP reads it again",
		into(parseKeyFile, func(s *Settings) *string { return &s.API.TokensFile })},
	{"api-cert", hosting, "", "", "certificate `file` with which the HTTP API uses TLS",
		into(parseKeyFile, func(s *Settings) *string { return &s.API.Cert })},
	{"api-key", hosting, "", "", "`file` that holds that certificate's key",
		into(parseKeyFile, func(s *Settings) *string { return &s.API.Key })},
	{"openlineage-url", hosting, "OPENLINEAGE_URL", "", "`URL` of an OpenLineage server to tell of the pipelines' runs",
		into(parseOpenLineageURL, func(s *Settings) *Secret { return &s.OpenLineage.URL })},
	{"openlineage-endpoint", hosting, "OPENLINEAGE_ENDPOINT", "", "`path` under that URL that takes events (default: api/v1/lineage)",
		func(*Settings, string) error { return nil }}, // parse adds it to the URL
	{"openlineage-api-key", hosting, "OPENLINEAGE_API_KEY", "", "bearer `token` for that server",
		into(verbatim, func(s *Settings) *Secret { return &s.OpenLineage.APIKey })},
	{"openlineage-namespace", hosting, "OPENLINEAGE_NAMESPACE", "wasmark", "`name` of the OpenLineage namespace that the pipelines are in",
		into(verbatim, func(s *Settings) *string { return &s.OpenLineage.Namespace })},

	{"log-level", connecting, "", "info", "least `level` to log: debug, info, warn or error",
		into(parseLevel, func(s *Settings) *slog.Level { return &s.LogLevel })},
	{"log-format", connecting, "", "text", "`format` of the log: text or json",
		into(parseFormat, func(s *Settings) *bool { return &s.LogJSON })},
}

func into[T any](parse func(string) (T, error), field func(*Settings) *T) func(*Settings, string) error {
	return func(s *Settings, text string) (err error) {
		*field(s), err = parse(text)
		return err
	}
}

func (k key) env() string {
	return "WASMARK_" + strings.ToUpper(strings.ReplaceAll(k.name, "-", "_"))
}

// ownFlag marks our flags, so that Load leaves alone a command's own flag of
// the same name, such as --name.
const ownFlag = "wasmark-setting"

// AddFlags adds --config and a flag for every setting.
func AddFlags(fs *pflag.FlagSet) {
	AddConnectionFlags(fs)
	for _, k := range keys {
		if k.scope == hosting {
			k.addFlag(fs)
		}
	}
}

// AddConnectionFlags adds --config and the flags of a command that connects to
// NATS but runs no host.
func AddConnectionFlags(fs *pflag.FlagSet) {
	key{name: "config", usage: "settings `file`"}.addFlag(fs)
	for _, k := range keys {
		if k.scope != hosting {
			k.addFlag(fs)
		}
	}
}

// Flags are text, so that every layer goes through the same parsers.
func (k key) addFlag(fs *pflag.FlagSet) {
	if k.name == "tlsfirst" {
		fs.Bool(k.name, false, k.usage)
	} else {
		fs.String(k.name, k.initial, k.usage)
	}
	fs.Lookup(k.name).Annotations = map[string][]string{ownFlag: nil}
}

func isOwn(f *pflag.Flag) bool {
	_, ok := f.Annotations[ownFlag]
	return ok
}
