package cli

import (
	"errors"
	"net/http"
	"slices"

	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// each sends the pipelines, each after those that it reads, and calls done for them in order. If one is refused, it skips the
// pipelines that read that one, and continues with the rest.
func (s *changeSet) each(r *remote, dryRun bool, done func(*spec.File, *api.Applied) error) error {
	sender := &sender{changeSet: s, remote: r, dryRun: dryRun, done: done, stored: map[string]string{}, failed: map[string]bool{}}
	for _, f := range s.files {
		sender.add(f)
	}
	sender.flush()
	return errors.Join(sender.faults...)
}

// sender sends as many pipelines in one request as it can.
type sender struct {
	*changeSet
	remote *remote
	dryRun bool
	done   func(*spec.File, *api.Applied) error

	waiting      []*spec.File
	request      []api.NamedSpec
	requestBytes int

	stored map[string]string // the digests of the modules that the host has, by path
	failed map[string]bool   // by the name of each pipeline that has been dealt with
	faults []error
	gaveUp bool
}

func (s *sender) add(f *spec.File) {
	isWaiting := func(source spec.Source) bool {
		return source.Pipeline != "" && slices.ContainsFunc(s.waiting, func(w *spec.File) bool { return w.Name == source.Pipeline })
	}
	path := modulePath(f)
	alone := len(s.files) == 1 || s.restart.Reset || len(s.tables[f.Name]) > 0 || path != "" && s.stored[path] == ""
	if alone || len(s.waiting) == limit.AppliedPipelines || s.requestBytes > limit.RequestBytes/8 ||
		slices.ContainsFunc(f.Sources, isWaiting) {
		s.flush()
	}
	if s.gaveUp {
		return
	}
	var pending []string
	for _, source := range f.Sources {
		if failed, given := s.failed[source.Pipeline]; failed {
			s.note(f, nil, f.Errorf("/sources", "%s is left as it is, since it reads %s", f.Name, source.Pipeline))
			return
		} else if given && s.dryRun {
			pending = append(pending, source.Pipeline)
		}
	}
	if alone {
		s.sendAlone(f, path, pending)
		return
	}
	item := api.NamedSpec{Name: f.Name, Spec: string(f.YAML()), Digest: s.stored[path], Pending: pending}
	s.waiting, s.request, s.requestBytes = append(s.waiting, f), append(s.request, item), s.requestBytes+len(item.Spec)
}

func (s *sender) sendAlone(f *spec.File, path string, pending []string) {
	a := api.Application{Digest: s.stored[path], DryRun: s.dryRun, Pending: pending, Tables: s.tables[f.Name], Restart: s.restart}
	if a.Digest == "" {
		a.Wasm = s.modules[path]
	}
	applied, err := s.remote.Apply(s.remote.ctx, f, a)
	if err == nil && a.Wasm != nil && !s.dryRun {
		s.stored[path] = pluginstore.Digest(a.Wasm)
	}
	s.note(f, applied, err)
}

func (s *sender) flush() {
	if len(s.waiting) == 0 {
		return
	}
	if err := s.remote.ApplyMany(s.remote.ctx, s.waiting, api.Applications{Pipelines: s.request, DryRun: s.dryRun}, s.note); err != nil {
		s.faults, s.gaveUp = append(s.faults, err), true
	}
	s.waiting, s.request, s.requestBytes = nil, nil, 0
}

// note takes the outcome for one pipeline. Of the failures that do not concern just one, it keeps the first.
func (s *sender) note(f *spec.File, applied *api.Applied, err error) {
	if err == nil {
		err = s.done(f, applied)
	}
	s.failed[f.Name] = err != nil
	if err != nil && (isRefusal(err) || !s.gaveUp) {
		s.faults, s.gaveUp = append(s.faults, err), s.gaveUp || !isRefusal(err)
	}
}

// isRefusal reports whether an error concerns only one pipeline, so that the others can still be sent.
func isRefusal(err error) bool {
	p, answered := errors.AsType[*api.Problem](err)
	_, placed := errors.AsType[*spec.Error](err)
	refusals := []int{http.StatusNotFound, http.StatusConflict, http.StatusPreconditionFailed, http.StatusUnprocessableEntity}
	return placed || answered && slices.Contains(refusals, p.Status)
}
