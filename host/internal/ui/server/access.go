package server

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/access"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/settings"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func isAdmin(ctx context.Context) bool { return access.Of(ctx).Admin }

func onlyReads(r *http.Request) bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead
}

func needsToken(r *http.Request) bool {
	return !onlyReads(r) || r.URL.Path != "/readyz" && r.URL.Path != "/healthz" && !inConsole(r.URL.Path)
}

// stranger stands for the missing token of a request that needs none.
var stranger = &access.Token{}

func bodyLimit(r *http.Request) int64 {
	if r.URL.Path == api.BackupPath {
		return limit.BackupBytes
	}
	return limit.RequestBytes
}

// guard checks the origin, the token and the size of every request.
//
// Any web page that is open on the host's machine can send requests to loopback. The Origin and Sec-Fetch-Site
// headers reveal such a request, and so does the Host header if the page has pointed its own name at 127.0.0.1.
// When tokens are set, Host is not checked, because a browser never adds a token by itself.
func guard(tokens *tokenSet, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		caller := tokens.of(r)
		if caller == nil && !needsToken(r) {
			caller = &validToken{Token: stranger, valid: context.Background()}
		}
		switch {
		case !tokens.required && !loopbackHost(r.Host):
			writeProblem(w, http.StatusForbidden,
				"without tokens, this host answers only to localhost and loopback addresses: use one of those, or set api-admin-token")
		case isCrossOrigin(r):
			writeProblem(w, http.StatusForbidden, "this request comes from a page of another origin")
		case caller == nil:
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeProblem(w, http.StatusUnauthorized,
				"this host needs a valid token: set WASMARK_API_TOKEN, or send Authorization: Bearer TOKEN")
		case !onlyReads(r) && !caller.Admin:
			writeProblem(w, http.StatusForbidden, "the read token changes nothing: use the admin token")
		case r.ContentLength > bodyLimit(r):
			writeProblem(w, http.StatusRequestEntityTooLarge,
				fmt.Sprintf("the request has %d bytes, and the limit is %d", r.ContentLength, bodyLimit(r)))
		default:
			r.Body = http.MaxBytesReader(w, r.Body, bodyLimit(r))
			ctx, cancel := context.WithCancelCause(access.With(r.Context(), caller.Token))
			defer cancel(nil)
			defer context.AfterFunc(caller.valid, func() { cancel(errRevoked) })()
			next.ServeHTTP(w, r.WithContext(ctx))
		}
	})
}

func loopbackHost(host string) bool {
	return settings.Loopback(net.JoinHostPort((&url.URL{Host: host}).Hostname(), "0"))
}

// isCrossOrigin reports whether a page of another origin sent the request. A link that a person follows from another site does not
// count, because that site cannot read the reply.
func isCrossOrigin(r *http.Request) bool {
	if origin := r.Header.Get("Origin"); origin != "" {
		u, err := url.Parse(origin)
		return err != nil || !strings.EqualFold(u.Host, r.Host)
	}
	site := r.Header.Get("Sec-Fetch-Site")
	link := r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document"
	return (site == "cross-site" || site == "same-site") && !link
}
