package server

import (
	"context"
	"crypto/subtle"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/wasmark/wasmark/host/internal/core/access"
)

// tokenSet holds the tokens that a host accepts.
type tokenSet struct {
	required bool // without tokens, every request may do everything

	mu     sync.RWMutex
	tokens []validToken
}

type validToken struct {
	*access.Token
	valid  context.Context // ends when the token is removed or changed
	revoke context.CancelFunc
}

var errRevoked = errors.New("the token has been removed or changed")

// replace ends the requests of the tokens that are not among the new ones, or differ there.
func (s *tokenSet) replace(tokens []*access.Token) {
	s.mu.Lock()
	defer s.mu.Unlock()
	former := s.tokens
	s.tokens = nil
	for _, t := range tokens {
		next := validToken{Token: t}
		if i := slices.IndexFunc(former, func(old validToken) bool { return reflect.DeepEqual(old.Token, t) }); i >= 0 {
			next = former[i]
			former = slices.Delete(former, i, i+1)
		} else {
			next.valid, next.revoke = context.WithCancel(context.Background())
		}
		s.tokens = append(s.tokens, next)
	}
	for _, old := range former {
		old.revoke()
	}
}

// of returns a request's token, or nil if it has no valid one.
func (s *tokenSet) of(r *http.Request) *validToken {
	if !s.required {
		return &validToken{Token: &access.Token{Admin: true}, valid: context.Background()}
	}
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	given := access.Hash(secret)
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, t := range s.tokens {
		if strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(given[:], t.Hash[:]) == 1 {
			return &t
		}
	}
	return nil
}
