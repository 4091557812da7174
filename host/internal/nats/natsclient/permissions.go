package natsclient

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/wasmark/wasmark/host/internal/core/subject"
)

// UserInfoSubject is where a server tells users their own permissions.
const UserInfoSubject = "$SYS.REQ.USER.INFO"

// Permissions says what an inspector's user may do, and sends nothing that anyone receives.
//
// It reads the server's lists if it may, and otherwise probes. A probe is a
// publish whose reply subject is reserved for the server. The server checks the
// user's permission first and the reply second, and drops the message at
// either, before it looks for a stream or a subscriber. Which of the two
// refusals comes back is the answer.
type Permissions struct {
	Probed bool // wildcards are then judged by one subject each

	inspector *Inspector
	lists     server.Permissions
}

// Verdict is the answer for one filter.
type Verdict struct {
	Allowed bool
	Denial  string // the entry of the deny list that is in the way, if that is known
}

// reservedReply starts as the replies do that servers make for requests between accounts.
const reservedReply = "_R_.wasmark-doctor"

// Permissions finds a way to learn the user's permissions.
func (s *Inspector) Permissions(ctx context.Context) (*Permissions, error) {
	var reply struct {
		Server server.ServerInfo `json:"server"`
		Data   *server.UserInfo  `json:"data"`
	}
	err := s.within(ctx, requestTimeout, []string{UserInfoSubject}, func(ctx context.Context) error {
		answers, err := s.NC.SubscribeSync(s.NC.NewInbox())
		if err != nil {
			return err
		}
		defer answers.Unsubscribe() //nolint:errcheck // fails only on a closed connection
		err = s.NC.PublishRequest(UserInfoSubject, answers.Subject, nil)
		// A server beyond a leaf link may answer too, and first, about another user.
		for err == nil && reply.Server.ID != s.NC.ConnectedServerId() {
			var msg *nats.Msg
			msg, err = answers.NextMsgWithContext(ctx)
			if err == nil {
				reply.Data = nil
				err = json.Unmarshal(msg.Data, &reply)
			}
		}
		return err
	})
	p := &Permissions{inspector: s, Probed: err != nil || reply.Data == nil}
	if p.Probed {
		// The first probe goes to a subject where it would do no harm if a server let it through.
		_, err = p.Publish(ctx, s.APISubject("INFO"))
		return p, err
	}
	if reply.Data.Permissions != nil {
		p.lists = *reply.Data.Permissions
	}
	return p, nil
}

// Publish says whether the user may publish to all that matches filter.
func (p *Permissions) Publish(ctx context.Context, filter string) (Verdict, error) {
	if !p.Probed {
		return judge(p.lists.Publish, filter), nil
	}
	refusal, err := p.refusalOf(ctx, func(nc *nats.Conn) error { return nc.PublishRequest(sample(filter), reservedReply, nil) })
	if err == nil && refusal == "" {
		err = fmt.Errorf("the server did not refuse a probe, so permissions cannot be probed: let the user publish to %s", UserInfoSubject)
	}
	return Verdict{Allowed: strings.Contains(refusal, "Publish with Reply of")}, err
}

// Subscribe says whether the user may subscribe to all that matches filter, which must hold a wildcard.
func (p *Permissions) Subscribe(ctx context.Context, filter string) (Verdict, error) {
	if !p.Probed {
		return judge(p.lists.Subscribe, filter), nil
	}
	refusal, err := p.refusalOf(ctx, func(nc *nats.Conn) error {
		sub, err := nc.SubscribeSync(sample(filter))
		if err != nil {
			return err
		}
		return sub.Unsubscribe()
	})
	return Verdict{Allowed: refusal == ""}, err
}

// refusalOf returns the server's refusal of an action, or "". The client has recorded it by the time a flush returns.
func (p *Permissions) refusalOf(ctx context.Context, act func(*nats.Conn) error) (string, error) {
	nc := p.inspector.NC
	before := nc.LastError()
	ctx, cancel := context.WithTimeout(ctx, nc.Opts.Timeout)
	defer cancel()
	if err := errors.Join(act(nc), nc.FlushWithContext(ctx)); err != nil {
		return "", fmt.Errorf("probe a permission: %w", err)
	}
	if after := nc.LastError(); errors.Is(after, nats.ErrPermissionViolation) && !errors.Is(after, before) {
		return after.Error(), nil
	}
	return "", nil
}

// sample returns a subject that matches filter, and that no list names unless by a wildcard.
func sample(filter string) string {
	token := "doctor-" + rand.Text()[:8]
	return strings.NewReplacer("*", token, ">", strings.Repeat(token+".", 2)+token).Replace(filter)
}

// judge follows the server: no allow list allows everything, and a denial wins.
// An entry for a queue group, "SUBJECT QUEUE", concerns none of the host's subscriptions.
func judge(lists *server.SubjectPermission, filter string) Verdict {
	if lists == nil {
		return Verdict{Allowed: true}
	}
	for _, entry := range lists.Deny {
		if !strings.Contains(entry, " ") && subject.Overlap(entry, filter) {
			return Verdict{Denial: entry}
		}
	}
	return Verdict{Allowed: len(lists.Allow) == 0 || slices.ContainsFunc(lists.Allow, func(entry string) bool {
		return !strings.Contains(entry, " ") && subject.Covers(entry, filter)
	})}
}
