package cli

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func isRunningOrComplete(p *api.Pipeline) bool {
	return p.State == api.Running || p.State == api.Complete
}

// isStuck reports whether nothing will change until a person acts.
func isStuck(p *api.Pipeline) bool {
	return p.Settled && (p.State == api.Stopped || p.State == api.Paused)
}

// describeState describes a pipeline's state with its cause and remedy, for an error message.
func describeState(p *api.Pipeline) string {
	text := "it is " + string(p.State)
	for _, more := range []string{p.Cause, p.Remedy} {
		if more != "" {
			text += "; " + more
		}
	}
	return text
}

// awaitStatus waits until a request has reached the pipeline and has had its effect.
func (r *remote) awaitStatus(name, effect string, timeout time.Duration, reached func(*api.Status) bool) (s *api.Status, err error) {
	done, err := r.poll(timeout, func() (_ bool, err error) {
		s, err = r.Status(r.ctx, name)
		if err != nil {
			return false, fmt.Errorf("the request is stored, and will take effect, but: %w", err)
		}
		if s.Settled && reached(s) {
			return true, nil
		}
		if isStuck(&s.Pipeline) {
			return false, fmt.Errorf("%s has not %s: %s", name, effect, describeState(&s.Pipeline))
		}
		return false, nil
	})
	if err == nil && !done {
		err = fmt.Errorf("%s has not %s within %s, though the request stands: %s", name, effect, timeout, describeState(&s.Pipeline))
	}
	return s, err
}

// awaitRunning waits until each pipeline runs the revision that was applied, including the pipelines that were reset with it. It
// returns their summaries.
func (r *remote) awaitRunning(applied []*api.Applied, timeout time.Duration) (up []*api.Pipeline, err error) {
	pending, err := r.withCascaded(applied)
	if err != nil {
		return nil, err
	}
	var faults []error
	current := map[string]*api.Pipeline{}
	_, err = r.poll(timeout, func() (bool, error) {
		pipelines, err := r.List(r.ctx, "")
		if err != nil {
			return false, err
		}
		clear(current)
		for i := range pipelines {
			current[pipelines[i].Name] = &pipelines[i]
		}
		pending = slices.DeleteFunc(pending, func(a *api.Applied) bool {
			over, err := rolledOut(a, current[a.Name])
			faults = append(faults, err)
			if over && err == nil {
				up = append(up, current[a.Name])
			}
			return over
		})
		return len(pending) == 0, nil
	})
	if err != nil {
		return nil, errors.Join(append(faults, err)...)
	}
	for _, a := range pending {
		faults = append(faults, fmt.Errorf("%s is not running revision %d after %s: %s",
			a.Name, a.Revision, timeout, describeState(current[a.Name])))
	}
	return up, errors.Join(faults...)
}

// withCascaded adds the pipelines that were reset along with those applied, at the revision that they have now.
func (r *remote) withCascaded(applied []*api.Applied) ([]*api.Applied, error) {
	all := slices.Clone(applied)
	for _, a := range applied {
		for _, name := range a.Cascaded {
			if slices.ContainsFunc(all, func(other *api.Applied) bool { return other.Name == name }) {
				continue
			}
			s, err := r.Status(r.ctx, name)
			if err != nil {
				return nil, err
			}
			all = append(all, &api.Applied{Name: name, Revision: s.Revision})
		}
	}
	return all, nil
}

// rolledOut reports whether to stop waiting for a pipeline. It also returns an error if the applied revision will never run.
func rolledOut(a *api.Applied, p *api.Pipeline) (over bool, err error) {
	switch {
	case p == nil:
		return true, fmt.Errorf("%s has been deleted meanwhile", a.Name)
	case p.Revision > a.Revision:
		return true, fmt.Errorf("%s was applied as revision %d, but someone else has applied revision %d since",
			a.Name, a.Revision, p.Revision)
	case p.Revision < a.Revision || !p.Settled:
		return false, nil
	case p.SwapError != "":
		return true, fmt.Errorf("%s still runs revision %d, since revision %d could not take over: %s",
			a.Name, p.RunningRevision, a.Revision, p.SwapError)
	case isStuck(p):
		return true, fmt.Errorf("%s is not running revision %d: %s", a.Name, a.Revision, describeState(p))
	}
	return isRunningOrComplete(p) && p.RunningRevision == a.Revision, nil
}
