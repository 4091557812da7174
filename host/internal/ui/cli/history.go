package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func newHistoryCommand() *cobra.Command {
	var revision uint64
	cmd := takesPipelineNames(&cobra.Command{
		Use:     "history NAME",
		Short:   "List a pipeline's revisions, or print one's spec",
		Long:    fmt.Sprintf("List a pipeline's current revision and the %d before it, or print the spec of one.", limit.Revisions),
		Example: "  wasmark history orders\n  wasmark history orders --revision 3 > orders.yaml",
	}, 1)
	cmd.Flags().Uint64Var(&revision, "revision", 0, "print the spec of revision `N`")
	return remoteCommand(cmd, func(r *remote, args []string) error {
		h, err := r.History(r.ctx, args[0])
		switch {
		case err != nil:
			return err
		case revision > 0:
			return r.printRevision(args[0], h.Revisions, revision)
		case r.json:
			return r.report(h, "")
		}
		rows := [][]string{{"REVISION", "GENERATION", "APPLIED", "PLUGIN", "DIGEST", "CHANGED"}}
		for i, v := range h.Revisions {
			changed := ""
			if i > 0 {
				changed = strings.Join(changesBetween(h.Revisions[i-1], v), ", ")
			}
			rows = append(rows, []string{
				strconv.FormatUint(v.Revision, 10), strconv.FormatUint(v.Generation, 10),
				humanize.Time(v.Applied.Truncate(time.Second)), v.Plugin, shortDigest(v.Digest), changed,
			})
		}
		if slices.ContainsFunc(h.Revisions, func(v *api.Revision) bool { return v.By != "" }) {
			rows[0] = slices.Insert(rows[0], 3, "BY")
			for i, v := range h.Revisions {
				rows[i+1] = slices.Insert(rows[i+1], 3, v.By)
			}
		}
		return printRows(r.out, rows)
	})
}

func (r *remote) printRevision(name string, kept []*api.Revision, revision uint64) error {
	i := slices.IndexFunc(kept, func(v *api.Revision) bool { return v.Revision == revision })
	switch {
	case i < 0:
		return fmt.Errorf("%s has no revision %d; `wasmark history %[1]s` lists those that are kept", name, revision)
	case r.json:
		return r.report(kept[i], "")
	case kept[i].Redacted:
		fmt.Fprintln(r.out, "# plugin.config is left out: it needs the admin token.")
	}
	// A stored spec needs no escaping, because its unprintable characters are already escaped.
	_, err := fmt.Fprint(r.out, specWithDigest(kept[i]))
	return err
}

// changesBetween names the top-level keys that differ.
func changesBetween(before, after *api.Revision) (changed []string) {
	if before.Generation != after.Generation {
		changed = append(changed, "(reset)")
	}
	var keys []string
	var sections [2]map[string]string
	for i, v := range []*api.Revision{before, after} {
		sections[i] = map[string]string{}
		key := ""
		for line := range strings.Lines(specWithDigest(v)) {
			if line[0] != ' ' {
				key, _, _ = strings.Cut(line, ":")
				if !slices.Contains(keys, key) {
					keys = append(keys, key)
				}
			}
			sections[i][key] += line
		}
	}
	return append(changed, slices.DeleteFunc(keys, func(key string) bool { return sections[0][key] == sections[1][key] })...)
}
