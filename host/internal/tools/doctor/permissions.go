package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
)

// require is a permission that hosts use.
type permission struct {
	severity  Severity // of the finding if the permission is missing
	subscribe bool
	filter    string
	purpose   string // completes the sentence "The host needs this to ..."
}

func (e *examiner) require(n permission) {
	i := slices.IndexFunc(e.permissions, func(other permission) bool { return other.filter == n.filter && other.subscribe == n.subscribe })
	if i < 0 {
		e.permissions = append(e.permissions, n)
	} else if e.permissions[i].severity != Problem && n.severity == Problem {
		e.permissions[i] = n
	}
}

func (e *examiner) requirePublish(filter, purpose string) {
	e.require(permission{severity: Problem, filter: filter, purpose: purpose})
}

func (e *examiner) requireAPI(s Severity, request, purpose string) {
	e.require(permission{severity: s, filter: e.inspector.APISubject(request), purpose: purpose})
}

// requireGet requires the permissions to get a stream's info and single messages from it.
func (e *examiner) requireGet(s Severity, name, purpose string) {
	e.requireAPI(Problem, "STREAM.INFO."+name, "look at "+name)
	e.requireAPI(s, "STREAM.MSG.GET."+name, purpose)
}

func (e *examiner) requireConsume(s Severity, name, purpose string) {
	for _, request := range []string{"CREATE", "MSG.NEXT", "DELETE"} {
		e.requireAPI(s, "CONSUMER."+request+"."+name+".*", purpose)
	}
}

func (e *examiner) checkPermissions(ctx context.Context) error {
	permissions, err := e.inspector.Permissions(ctx)
	if err != nil {
		return err
	}
	e.requireAPI(Warning, "STREAM.NAMES", "find a subject's stream, for publish, tail and doctor")
	e.requireAPI(Warning, "STREAM.LIST", "find mirrors and sources, for lineage")
	e.requireAPI(Warning, "CONSUMER.LIST.*", "find other programs' consumers, for lineage")
	e.require(permission{
		severity: Warning, filter: natsclient.UserInfoSubject,
		purpose: "let doctor read the permissions; its probes show in the server's log",
	})
	for _, n := range e.permissions {
		f, verb, ask := Finding{Severity: n.severity, Publish: n.filter, Cause: "to " + n.purpose}, "publish", permissions.Publish
		if n.subscribe {
			f.Publish, f.Subscribe, verb, ask = "", n.filter, "subscribe", permissions.Subscribe
		}
		verdict, err := ask(ctx, n.filter)
		switch {
		case err != nil:
			return err
		case verdict.Allowed:
			continue
		case verdict.Denial == "":
			f.Fix = fmt.Sprintf("add %q to the user's %s allow list", n.filter, verb)
		default:
			f.DeniedBy = verdict.Denial
			f.Cause = fmt.Sprintf("the user has to %s to %q, %s, but its deny list has %q", verb, n.filter, f.Cause, verdict.Denial)
			f.Fix = fmt.Sprintf("take %q out of the user's %s deny list, or narrow it", verdict.Denial, verb)
		}
		e.findings = append(e.findings, f)
	}
	return nil
}
