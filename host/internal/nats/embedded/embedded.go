// Package embedded runs a NATS server with JetStream inside the host's process.
// It locks the data folder, and brings the server back after its disk was full.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/wasmark/wasmark/host/internal/settings"
)

// readyTimeout is how long a started server may take to accept connections.
const readyTimeout = 5 * time.Second

// batchMessages is the most messages in an atomic batch. With the default of 1,000, a backlog of results is stored more slowly.
const batchMessages = 10_000

// Options configures the host's own broker.
type Options struct {
	DataDir string
	Listen  string        // HOST:PORT; port 0 picks a free one
	Sync    time.Duration // between disk syncs; 0 syncs after every write

	// Clients must show these if they are set, and they must be set unless
	// Listen is a loopback address.
	User     string
	Password settings.Secret
	Token    settings.Secret
}

// Server is a NATS server in this process, with JetStream on files. The host
// reaches it over TCP like any client, which is faster than the in-process pipe.
type Server struct {
	dir    string
	url    string
	log    *slog.Logger
	lock   *flock.Flock
	ctx    context.Context // ends at Close
	cancel context.CancelFunc

	mu      sync.Mutex // held while the server is repaired or stopped
	options *server.Options
	server  atomic.Pointer[server.Server]
	failure atomic.Pointer[diskError] // set from a failed write until the streams are opened again
}

// Start returns once the broker has recovered its streams and listens.
func Start(o Options, log *slog.Logger) (*Server, error) {
	e := &Server{dir: o.DataDir, log: log}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	if err := e.start(o); err != nil {
		e.Close()
		return nil, fmt.Errorf("start the embedded broker: %w", err)
	}
	return e, nil
}

func (e *Server) start(o Options) (err error) {
	e.options, err = o.serverOptions()
	if err != nil {
		return err
	}
	// The server listens only after it has recovered its streams. Trying the
	// address first fails at once, and leaves no data folder behind.
	if err := tryListen(o.Listen); err != nil {
		return err
	}
	e.lock, err = lockDataDir(o.DataDir)
	if err != nil {
		return err
	}
	if err := e.run(); err != nil {
		return err
	}
	address := e.server.Load().Addr().(*net.TCPAddr)
	e.url, e.options.Port = LocalURL(address.String()), address.Port // a restart keeps the port
	go e.watchDisk()
	if o.Sync > 0 {
		go writeBack(e.ctx.Done())
	}
	return nil
}

// run starts a server, and returns once it listens.
func (e *Server) run() error {
	s, err := server.NewServer(e.options.Clone())
	if err != nil {
		return err
	}
	logger := &serverLog{log: e.log.With("component", "nats-server"), writeFailed: e.writeFailed}
	s.SetLoggerV2(logger, false, false, false)
	e.server.Store(s)
	s.Start()
	if fatal := logger.fatal.Load(); fatal != nil {
		return errors.New(*fatal)
	}
	if !s.ReadyForConnections(readyTimeout) {
		return errors.New("it accepts no connections: --log-level debug shows its log")
	}
	return nil
}

func (e *Server) shutDown() {
	if s := e.server.Load(); s != nil {
		s.Shutdown()
		s.WaitForShutdown()
	}
}

func (o Options) serverOptions() (*server.Options, error) {
	host, portText, err := net.SplitHostPort(o.Listen)
	if err != nil {
		return nil, fmt.Errorf("nats-listen: %w", err)
	}
	port, err := strconv.Atoi(portText)
	if err != nil {
		return nil, fmt.Errorf("nats-listen: %w", err)
	}
	if port == 0 {
		port = server.RANDOM_PORT
	}
	if o.Password == "" && o.Token == "" && !settings.Loopback(o.Listen) {
		return nil, fmt.Errorf("other machines can reach %s, so it needs credentials: "+
			"set user and password, or token, or use --nats-listen 127.0.0.1:%s", o.Listen, portText)
	}
	if o.User != "" && o.Token != "" {
		return nil, errors.New("it takes a user and password, or a token, but not both")
	}
	return &server.Options{
		ServerName:    "wasmark",
		Host:          host,
		Port:          port,
		NoSigs:        true,
		JetStream:     true,
		StoreDir:      o.DataDir,
		SyncAlways:    o.Sync == 0,
		SyncInterval:  o.Sync,
		Username:      o.User,
		Password:      string(o.Password),
		Authorization: string(o.Token),

		JetStreamLimits: server.JSLimitOpts{MaxBatchSize: batchMessages},
	}, nil
}

func tryListen(address string) error {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --nats-listen, or use a NATS server that is already there with --nats %s",
			err, LocalURL(address))
	}
	return l.Close()
}

// lockDataDir keeps two servers from writing the same files, which the server
// does not do itself. The system releases the lock however the process ends.
func lockDataDir(dir string) (*flock.Flock, error) {
	const fix = "choose another with --data-dir"
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data folder: %w; %s", err, fix)
	}
	lock := flock.New(filepath.Join(dir, "wasmark.lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the data folder: %w; %s", err, fix)
	}
	if !locked {
		return nil, fmt.Errorf("another process is using the data folder %s: stop it, or %s", dir, fix)
	}
	return lock, nil
}

// LocalURL is how this machine reaches a server that listens on address.
func LocalURL(address string) string {
	host, port, _ := net.SplitHostPort(address)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return "nats://" + net.JoinHostPort(host, port)
}

// URL is where clients on this machine connect. It holds no credentials.
func (e *Server) URL() string { return e.url }

// Close flushes the streams, stops the server and frees the data folder.
func (e *Server) Close() {
	e.cancel()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.shutDown()
	if e.lock != nil {
		_ = e.lock.Close() // at worst the lock lasts until the process ends
	}
}
