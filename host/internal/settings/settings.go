// Package settings reads a host's settings. Its layers are the defaults, the nats CLI's context, that CLI's
// variables, a file, WASMARK_* variables and flags, and each overrides those before it. docs/settings.md lists
// the settings for users.
package settings

import (
	"io"
	"log/slog"
	"time"
)

// Settings are checked values. Printing or logging them shows no secret.
type Settings struct {
	NATS Connection

	// The embedded broker, which runs when NATS.URL is empty.
	DataDir    string
	NATSListen string
	Sync       time.Duration // 0 syncs after every write

	Prefix             string // of the host's own streams
	Replicas           int    // of the host's own data; 0 is one, or three on a cluster
	Name               string
	Labels             map[string]string // what a pipeline's placement is matched against
	MaxPipelines       int
	MaxMemory          int64  // bytes; 0 is worked out from the machine
	StateDir           string // empty selects the default folders
	Lease              time.Duration
	CheckpointInterval time.Duration
	Listen             string // the HTTP API's address; empty for none
	API                API
	OpenLineage        OpenLineage

	LogLevel slog.Level
	LogJSON  bool
}

// Connection says how to reach NATS, in the terms of the nats CLI.
type Connection struct {
	URL       URLs
	URLOrigin string // the layer that set URL, such as NATS_URL

	User     string
	Password Secret
	Token    Secret
	Creds    string // a file
	NKey     string // a file
	JWT      Secret
	Seed     Secret

	// These are set if a reference stands for the file. Creds or NKey then only describes it.
	CredsContent, NKeyContent Secret

	TLSCert  string
	TLSKey   string
	TLSCA    string
	TLSFirst bool

	InboxPrefix string
	JSDomain    string
	JSAPIPrefix string
	Timeout     time.Duration
}

// API says who may use the HTTP API, and how it is reached.
type API struct {
	AdminToken Secret
	ReadToken  Secret
	TokensFile string // of named tokens
	Cert, Key  string // files
}

// HasTokens reports whether callers need a token.
func (a API) HasTokens() bool { return a.AdminToken != "" || a.ReadToken != "" || a.TokensFile != "" }

// DefaultListen is where a host listens, and commands look for one, unless they are told otherwise.
const DefaultListen = "127.0.0.1:8470"

// Embedded reports whether the broker is the host's own.
func (s Settings) Embedded() bool { return s.NATS.URL == "" }

// Logger writes to w in the chosen format, from the chosen level up.
func (s Settings) Logger(w io.Writer) *slog.Logger {
	opts := &slog.HandlerOptions{Level: s.LogLevel}
	if s.LogJSON {
		return slog.New(slog.NewJSONHandler(w, opts))
	}
	return slog.New(slog.NewTextHandler(w, opts))
}
