package e2e

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
)

// consoleProxy stands between the browser and the host, and loses or delays requests.
type consoleProxy struct {
	test  consoleTest
	host  http.Handler
	fault atomic.Pointer[consoleFault]
}

// consoleFault handles the requests whose path ends in suffix.
type consoleFault struct {
	suffix string
	handle http.HandlerFunc
}

func (c consoleTest) startProxy() *consoleProxy {
	host := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: c.host.Listen})
	host.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError) // it would log each request that the page drops
	p := &consoleProxy{test: c, host: host}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f := p.fault.Load(); f != nil && strings.HasSuffix(r.URL.Path, f.suffix) {
			f.handle(w, r)
		} else {
			p.host.ServeHTTP(w, r)
		}
	}))
	c.Cleanup(server.Close)
	p.test.url = server.URL
	return p
}

// newTab opens a tab whose requests go through the proxy.
func (p *consoleProxy) newTab(fragment string) consoleTest {
	tab := p.test.newTab(fragment)
	tab.Excuse("Failed to load resource")
	return tab
}

func (p *consoleProxy) heal() { p.fault.Store(nil) }

// cut loses every request.
func (p *consoleProxy) cut() {
	p.fault.Store(&consoleFault{"", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }})
}

func (p *consoleProxy) loseReplies(suffix string) {
	p.fault.Store(&consoleFault{suffix, func(_ http.ResponseWriter, r *http.Request) {
		p.host.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	}})
}

// hold keeps requests waiting until release is called.
func (p *consoleProxy) hold(suffix string) (release func()) {
	released := make(chan struct{})
	p.fault.Store(&consoleFault{suffix, func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-released:
			p.host.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}})
	return func() { close(released) }
}
