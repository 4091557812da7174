// Package server serves a host's HTTP API and its console. Package api has the types of the requests and replies.
// Every route is listed in routes.go.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/wasmark/wasmark/host/internal/control/admin"
	"github.com/wasmark/wasmark/host/internal/control/cluster"
	"github.com/wasmark/wasmark/host/internal/control/recompute"
	"github.com/wasmark/wasmark/host/internal/control/status"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/lineage/service"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
	"github.com/wasmark/wasmark/host/internal/settings"
)

// Backend holds the parts of the host that the routes use.
type Backend struct {
	Host       *cluster.Host
	Admin      *admin.Service
	Statuses   *status.Collector
	Catalog    *service.Catalog
	Conn       *natsclient.Conn
	Recomputes *recompute.Service
	// Metrics is optional. It serves the metrics of the wanted pipelines or, given nil, all metrics.
	Metrics func(wanted func(pipeline string) bool) http.Handler
	Version string
}

// router has a method for each route.
type router struct {
	Backend
	api huma.API
	mux *http.ServeMux

	tails, comparisons atomic.Int64 // how many are being served
	restoring          sync.Mutex
}

// Server listens for API requests. Until [Server.Attach] is called, it answers that the host is starting.
type Server struct {
	http     http.Server
	address  string
	secure   bool
	tokens   tokenSet
	routes   atomic.Pointer[http.ServeMux]
	endTails context.CancelFunc
}

// Listen binds the API's port and starts to accept requests.
func Listen(address string, access settings.API, log *slog.Logger) (*Server, error) {
	s := &Server{secure: access.Cert != "", tokens: tokenSet{required: access.HasTokens()}}
	if err := s.ReadTokens(access); err != nil {
		return nil, err
	}
	if s.secure {
		pair, err := tls.LoadX509KeyPair(access.Cert, access.Key)
		if err != nil {
			return nil, fmt.Errorf("read api-cert and api-key: %w", err)
		}
		s.http.TLSConfig = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		if fault, ok := errors.AsType[*net.OpError](err); ok {
			err = fault.Err
		}
		return nil, fmt.Errorf("the HTTP API cannot listen on %s (%w): "+
			"if another host runs there, give this one its own address with --listen HOST:PORT, or --listen off", address, err)
	}
	if !s.secure && !settings.Loopback(address) {
		log.Warn("the HTTP API can be reached from other machines without TLS, so its tokens travel in the clear; " +
			"set api-cert and api-key, unless a proxy ends TLS")
	}
	var serverContext context.Context
	serverContext, s.endTails = context.WithCancel(context.Background())
	s.address = listener.Addr().String()
	s.http.Handler = guard(&s.tokens, http.HandlerFunc(s.route))
	s.http.BaseContext = func(net.Listener) context.Context {
		return context.WithValue(context.Background(), serverContextKey{}, serverContext)
	}
	s.http.ReadHeaderTimeout, s.http.IdleTimeout, s.http.MaxHeaderBytes = 10*time.Second, 2*time.Minute, limit.RequestHeaderBytes
	s.http.ErrorLog = slog.NewLogLogger(log.Handler(), slog.LevelWarn)
	go func() {
		serve := s.http.Serve
		if s.secure {
			serve = func(l net.Listener) error { return s.http.ServeTLS(l, "", "") }
		}
		if err := serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("the HTTP API has stopped", "cause", err)
		}
	}()
	return s, nil
}

// ReadTokens replaces the tokens. If it fails, the former ones stay.
func (s *Server) ReadTokens(access settings.API) error {
	tokens, err := access.Tokens()
	if err == nil {
		s.tokens.replace(tokens)
	}
	return err
}

var errStopping = errors.New("the host is stopping")

type serverContextKey struct{}

// untilClose returns a context that also ends when the server starts to close. It is for replies that could go on for ever, such
// as a tail.
func untilClose(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(ctx.Value(serverContextKey{}).(context.Context), func() { cancel(errStopping) })
	return ctx, func() { stop(); cancel(nil) }
}

// Address is the HOST:PORT that the server listens on.
func (s *Server) Address() string { return s.address }

// URL is the server's address with its scheme.
func (s *Server) URL() string {
	if s.secure {
		return "https://" + s.address
	}
	return "http://" + s.address
}

func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	switch mux := s.routes.Load(); {
	case mux != nil:
		serveInScope(mux, w, r)
	case r.URL.Path == "/healthz":
		alive(w, r)
	default:
		writeProblem(w, http.StatusServiceUnavailable, "the host is starting")
	}
}

// Attach starts to serve the routes.
func (s *Server) Attach(b Backend) {
	r := &router{Backend: b, mux: http.NewServeMux()}
	r.api = humago.New(r.mux, openAPIConfig(b.Version))
	r.addRoutes()
	s.routes.Store(r.mux)
}

// alive serves /healthz. It does not depend on the broker, because starting a host again does not bring that back.
func alive(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "alive") }

// ready serves /readyz. It does not say why the host is not ready, because it needs no token. The log gives the cause.
func (r *router) ready(w http.ResponseWriter, _ *http.Request) {
	if !r.reachesJetStream() {
		writeProblem(w, http.StatusServiceUnavailable, "the host cannot reach JetStream")
		return
	}
	fmt.Fprintln(w, "ready")
}

func (r *router) reachesJetStream() bool { return r.Host.ConnError() == "" && r.Conn.NC.IsConnected() }

// Close ends the tails, waits up to two seconds for other requests to finish, and stops the server.
func (s *Server) Close() {
	s.endTails()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close() // its only errors are the listener's, which is closed already
	}
}
