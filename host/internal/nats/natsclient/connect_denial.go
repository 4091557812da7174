package natsclient

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/wasmark/wasmark/host/internal/core/subject"
)

// DeniedError says that the NATS user may not use a subject.
type DeniedError struct {
	Subject   string
	Subscribe bool // false for a publish
	inbox     bool
}

func (e *DeniedError) Error() string {
	switch {
	case e.inbox:
		return fmt.Sprintf("the NATS user may not subscribe to %q, where replies arrive: allow its inboxes, "+
			"or set --inbox-prefix to one that is allowed", e.Subject)
	case e.Subscribe:
		return fmt.Sprintf("the NATS user may not subscribe to %q: add it to the user's subscribe permissions", e.Subject)
	}
	return fmt.Sprintf("the NATS user may not publish to %q: add it to the user's publish permissions", e.Subject)
}

// Guard runs do, which waits on NATS. If the server denies this connection one
// of subjects (wildcards are allowed) or an inbox, do's context ends at once, and
// its error is replaced by a *DeniedError.
//
// NATS drops a denied message and says so apart from any request, so the denial
// is matched by subject alone. Keep subjects narrow: a wide one also catches the
// denials of other goroutines.
func (c *Conn) Guard(ctx context.Context, do func(context.Context) error, subjects ...string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	w := &denialWaiter{slices.Clip(subjects), cancel}
	for _, subject := range subjects {
		// A server in our JetStream domain rewrites the domain's API prefix to $JS.API before it checks permissions.
		// Its denial names the rewritten subject, so watch for that too.
		if rest, ok := strings.CutPrefix(subject, c.APISubject("")); ok {
			w.subjects = append(w.subjects, "$JS.API."+rest)
		}
	}
	if err := c.denials.add(w); err != nil {
		return err
	}
	defer c.denials.remove(w)

	err := do(ctx)
	if cause := context.Cause(ctx); err != nil && is[*DeniedError](cause) {
		return cause
	}
	return err
}

type denialWaiter struct {
	subjects []string
	cancel   context.CancelCauseFunc
}

// denials hands the server's permission errors to those who wait.
type denials struct {
	inboxPrefix string

	mu      sync.Mutex
	waiters map[*denialWaiter]struct{}
	// The client subscribes to its replies once per connection, so that denial
	// is reported once but dooms every request until the next reconnect.
	noReplies error
}

func newDenials(inboxPrefix string) *denials {
	return &denials{inboxPrefix: inboxPrefix + ".", waiters: map[*denialWaiter]struct{}{}}
}

func (d *denials) add(w *denialWaiter) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.noReplies == nil {
		d.waiters[w] = struct{}{}
	}
	return d.noReplies
}

func (d *denials) remove(w *denialWaiter) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.waiters, w)
}

func (d *denials) reset() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.noReplies = nil
}

// report returns whether err was a denial that someone was waiting for.
func (d *denials) report(err error) (taken bool) {
	denied := parseDenial(err)
	if denied == nil {
		return false
	}
	denied.inbox = denied.Subscribe && strings.HasPrefix(denied.Subject, d.inboxPrefix)
	covers := func(filter string) bool { return subject.Overlap(filter, denied.Subject) }

	d.mu.Lock()
	defer d.mu.Unlock()
	if denied.inbox && strings.HasSuffix(denied.Subject, ".*") {
		d.noReplies = denied
	}
	for w := range d.waiters {
		if denied.inbox || slices.ContainsFunc(w.subjects, covers) {
			w.cancel(denied)
			taken = true
		}
	}
	return taken
}

var violation = regexp.MustCompile(`Violation for (Publish|Subscription) to ("(?:[^"\\]|\\.)*")`)

func parseDenial(err error) *DeniedError {
	m := violation.FindStringSubmatch(err.Error())
	if m == nil || !errors.Is(err, nats.ErrPermissionViolation) {
		return nil
	}
	subject, _ := strconv.Unquote(m[2]) // the server wrote it with %q
	return &DeniedError{Subject: subject, Subscribe: m[1] == "Subscription"}
}
