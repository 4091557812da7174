// Package access says what the tokens of the HTTP API may see and use. A request's token travels in its context.
package access

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/subject"
)

// Token is who makes a request.
type Token struct {
	Name  string // empty if the host has no tokens
	Hash  [sha256.Size]byte
	Admin bool
	Scope *Scope // nil for the whole host
}

// Scope is the part of a host that one team has. What it does not list is denied.
type Scope struct {
	Selector                  spec.Selector // for pipelines and outside systems
	Streams, Buckets, Plugins []string      // names, in which * stands for any text
	Subjects                  []string      // filters
}

// Hash returns what is kept of a token's secret. Hashes have one length, so comparing them does not reveal the secret's.
func Hash(secret string) [sha256.Size]byte { return sha256.Sum256([]byte(secret)) }

type tokenKey struct{}

// With returns the context of a request that was made with a token.
func With(ctx context.Context, t *Token) context.Context {
	return context.WithValue(ctx, tokenKey{}, t)
}

// Of returns a request's token. What is not done for a request is done by the host itself, which may do everything.
func Of(ctx context.Context) *Token {
	if t, ok := ctx.Value(tokenKey{}).(*Token); ok {
		return t
	}
	return &Token{Admin: true}
}

// ErrDenied marks the refusal of something outside a token's scope.
var ErrDenied = errors.New("outside the scope of the token")

// Deny returns the error for something that is outside the token's scope.
func (t *Token) Deny(format string, args ...any) error {
	return fmt.Errorf("%s is %w %s", fmt.Sprintf(format, args...), ErrDenied, t.Name)
}

// Sees reports whether a pipeline or an outside system with these labels is within the token's scope.
func (t *Token) Sees(labels map[string]string) bool {
	return t.Scope == nil || t.Scope.Selector.Matches(labels)
}

// HasStream reports whether the token may use a stream.
func (t *Token) HasStream(name string) bool {
	return t.Scope == nil || matchesAny(t.Scope.Streams, name)
}

// HasBucket reports whether the token may use a key-value bucket.
func (t *Token) HasBucket(name string) bool {
	return t.Scope == nil || matchesAny(t.Scope.Buckets, name)
}

// HasPlugin reports whether the token may use the versions of a named plugin.
func (t *Token) HasPlugin(name string) bool {
	return t.Scope == nil || matchesAny(t.Scope.Plugins, name)
}

// HasSubjects reports whether the token may use every subject that matches a filter.
func (t *Token) HasSubjects(filter string) bool {
	return t.Scope == nil || len(subject.Uncovered(t.Scope.Subjects, []string{filter})) == 0
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // a pattern that is not valid matches nothing
		return matches
	})
}
