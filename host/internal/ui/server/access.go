package server

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/settings"
)

// role is what a caller may do.
type role int

const (
	anonymousRole role = iota
	readerRole         // may read everything except plugins' configs and whole streams
	adminRole
)

type roleKey struct{}

func isAdmin(ctx context.Context) bool { return ctx.Value(roleKey{}) == adminRole }

// requiredRole returns the lowest role that may make a request.
func requiredRole(r *http.Request) role {
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		return adminRole
	case r.URL.Path == "/readyz", inConsole(r.URL.Path):
		return anonymousRole
	}
	return readerRole
}

// guard checks the origin, the token and the size of every request.
//
// Any web page that is open on the host's machine can send requests to loopback. The Origin and Sec-Fetch-Site
// headers reveal such a request, and so does the Host header if the page has pointed its own name at 127.0.0.1.
// When tokens are set, Host is not checked, because a browser never adds a token by itself.
func guard(access settings.API, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		caller := adminRole
		if access.HasTokens() {
			caller = roleOf(r, access)
		}
		switch {
		case !access.HasTokens() && !loopbackHost(r.Host):
			writeProblem(w, http.StatusForbidden,
				"without tokens, this host answers only to localhost and loopback addresses: use one of those, or set api-admin-token")
		case isCrossOrigin(r):
			writeProblem(w, http.StatusForbidden, "this request comes from a page of another origin")
		case caller == anonymousRole && requiredRole(r) > caller:
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeProblem(w, http.StatusUnauthorized,
				"this host needs a valid token: set WASMARK_API_TOKEN, or send Authorization: Bearer TOKEN")
		case requiredRole(r) > caller:
			writeProblem(w, http.StatusForbidden, "the read token changes nothing: use the admin token")
		case r.ContentLength > limit.RequestBytes:
			writeProblem(w, http.StatusRequestEntityTooLarge,
				fmt.Sprintf("the request has %d bytes, and the limit is %d", r.ContentLength, limit.RequestBytes))
		default:
			r.Body = http.MaxBytesReader(w, r.Body, limit.RequestBytes)
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), roleKey{}, caller)))
		}
	})
}

func roleOf(r *http.Request, access settings.API) role {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Compare hashes, which have a fixed length, so that the time taken does not reveal a token's length.
	given := sha256.Sum256([]byte(token))
	is := func(secret settings.Secret) bool {
		want := sha256.Sum256([]byte(secret))
		return secret != "" && strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(given[:], want[:]) == 1
	}
	switch {
	case is(access.AdminToken):
		return adminRole
	case is(access.ReadToken):
		return readerRole
	}
	return anonymousRole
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
