package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func newDeleteCommand() *cobra.Command {
	var revision uint64
	cmd := &cobra.Command{
		Use:   "delete NAME... | -l LABELS",
		Short: "Remove pipelines and their state",
		Long: `Remove pipelines with their open windows and their history. Results that were sent
stay in the sink. A pipeline that others read can go only together with them.`,
	}
	selected := takesSelection(cmd)
	cmd.Flags().Uint64Var(&revision, "if-revision", 0, "refuse unless the pipeline is at revision `N`")
	cmd.MarkFlagsMutuallyExclusive("selector", "if-revision")
	return remoteCommand(cmd, func(r *remote, names []string) error {
		if matching, err := selected(r); err != nil {
			return err
		} else if matching != nil {
			return r.deleteAll(matching, "deleted")
		}
		targets := make([]api.Pipeline, len(names))
		for i, name := range names {
			targets[i] = api.Pipeline{Name: name, Revision: revision}
		}
		if len(names) > 1 {
			if revision > 0 {
				return usageErrorf("--if-revision is for one pipeline, but there are %d", len(names))
			}
			all, err := r.List(r.ctx, "")
			if err != nil {
				return err
			}
			for _, p := range all {
				if i := slices.Index(names, p.Name); i >= 0 {
					targets[i].Upstreams = p.Upstreams
				}
			}
		}
		return r.deleteAll(targets, "deleted")
	})
}

// deleteAll deletes each pipeline after those that read it.
func (r *remote) deleteAll(targets []api.Pipeline, outcome string) (faults error) {
	readers := map[string][]api.Pipeline{}
	var ids []string
	for _, p := range targets {
		ids = append(ids, pipelineIDs(p.Name)...)
		for _, upstream := range p.Upstreams {
			readers[upstream] = append(readers[upstream], p)
		}
	}
	// Look this up first, because deleting removes the pipelines from the graph.
	showAffected := r.lookUpAffected(ids)
	seen, deleted := map[string]bool{}, false
	var visit func([]api.Pipeline)
	visit = func(pipelines []api.Pipeline) {
		for _, p := range pipelines {
			if seen[p.Name] {
				continue
			}
			seen[p.Name] = true
			visit(readers[p.Name])
			_, err := r.Delete(r.ctx, p.Name, p.Revision)
			if err == nil {
				deleted = true
				err = r.report(map[string]string{"name": p.Name, "outcome": outcome}, "%s %s", p.Name, outcome)
			}
			faults = errors.Join(faults, err)
		}
	}
	visit(targets)
	if deleted {
		showAffected()
	}
	return faults
}
