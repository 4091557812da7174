package server

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/settings"
)

func tokensOf(access settings.API) *tokenSet {
	s := &tokenSet{required: access.HasTokens()}
	s.replace(must(access.Tokens()))
	return s
}

func TestGuard(t *testing.T) {
	open, locked := settings.API{}, settings.API{AdminToken: "admin-secret", ReadToken: "read-secret"}
	for _, c := range []struct {
		access  settings.API
		request string // method, Host and path
		headers string
		want    int
	}{
		{open, "POST 127.0.0.1:8470 /v1/x", "", 200},
		{open, "GET localhost /v1/x", "", 200},
		{open, "GET [::1]:8470 /v1/x", "", 200},
		{open, "GET rebound.test:8470 /v1/x", "", 403},
		{open, "GET localhost.rebound.test /v1/x", "", 403},
		{open, "POST rebound.test:8470 /v1/x", "Origin=http://rebound.test:8470", 403},
		{open, "POST localhost:8470 /v1/x", "Origin=http://localhost:8470,Sec-Fetch-Site=same-origin", 200},
		{open, "POST localhost:8470 /v1/x", "Origin=http://page.test", 403},
		{open, "POST localhost:8470 /v1/x", "Origin=http://localhost:3000", 403},
		{open, "POST localhost:8470 /v1/x", "Origin=null", 403},
		{open, "GET localhost:8470 /v1/x", "Sec-Fetch-Site=cross-site,Sec-Fetch-Dest=script", 403},
		{open, "GET localhost:8470 /v1/x", "Sec-Fetch-Site=same-site,Sec-Fetch-Dest=iframe", 403},
		{open, "POST localhost:8470 /v1/x", "Sec-Fetch-Site=cross-site,Sec-Fetch-Dest=document", 403},
		{open, "GET localhost:8470 /v1/x", "Sec-Fetch-Site=cross-site,Sec-Fetch-Dest=document", 200},

		{locked, "GET host.test /readyz", "", 200},
		{locked, "GET host.test /healthz", "", 200},
		{locked, "POST host.test /healthz", "", 401},
		{locked, "GET localhost /v1/x", "", 401},
		{locked, "GET host.test /v1/x", "Authorization=Bearer admin-secre", 401},
		{locked, "GET host.test /v1/x", "Authorization=Basic admin-secret", 401},
		{locked, "GET host.test /v1/x", "Authorization=Bearer read-secret", 200},
		{locked, "DELETE host.test /v1/x", "Authorization=Bearer read-secret", 403},
		{locked, "DELETE host.test /v1/x", "Authorization=bearer admin-secret", 200},
		{locked, "DELETE host.test /v1/x", "Authorization=Bearer admin-secret,Origin=http://page.test", 403},
		{settings.API{ReadToken: "read-secret"}, "DELETE host.test /v1/x", "Authorization=Bearer ", 401},
	} {
		parts := strings.Fields(c.request)
		r, w := httptest.NewRequest(parts[0], parts[2], nil), httptest.NewRecorder()
		r.Host = parts[1]
		for header := range strings.SplitSeq(c.headers, ",") {
			name, value, _ := strings.Cut(header, "=")
			r.Header.Set(name, value)
		}
		reached := false
		guard(tokensOf(c.access), http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached = true })).ServeHTTP(w, r)
		if w.Code != c.want || reached != (c.want == 200) || strings.Contains(w.Body.String(), "secre") {
			t.Errorf("%s with %q: got %d %s, want %d", c.request, c.headers, w.Code, w.Body, c.want)
		}
	}
}

func TestRequestSizeAtItsLimit(t *testing.T) {
	body := strings.Repeat("x", limit.RequestBytes+1)
	for _, declared := range []bool{true, false} {
		for size, want := range map[int]bool{limit.RequestBytes: true, limit.RequestBytes + 1: false} {
			r := httptest.NewRequest(http.MethodPost, "http://localhost/v1/x", strings.NewReader(body[:size]))
			if !declared {
				r.ContentLength = -1
			}
			read := false
			guard(&tokenSet{}, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				_, err := io.Copy(io.Discard, r.Body)
				read = err == nil
			})).ServeHTTP(httptest.NewRecorder(), r)
			if read != want {
				t.Errorf("%d bytes, declared %t: read whole is %t", size, declared, read)
			}
		}
	}
}
