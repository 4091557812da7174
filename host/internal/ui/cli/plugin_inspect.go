package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/ui/api"
	"github.com/wasmark/wasmark/host/internal/ui/server"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

func newPluginInspectCommand() *cobra.Command {
	return remoteCommand(&cobra.Command{
		Use:   "inspect [FILE | NAME@VERSION]",
		Short: "Check a plugin, and say what it offers",
		Long: `Check a module as a push would, and say what it offers. A file, which is plugin.wasm
by default, and builtin:NAME need no host.`,
		Example: "  wasmark plugin inspect\n  wasmark plugin inspect visitors@1.2.0",
		Args:    cobra.MaximumNArgs(1),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, start string) ([]string, cobra.ShellCompDirective) {
			refs, _ := completeFromHost(1, pluginRefs)(cmd, args, start)
			return refs, cobra.ShellCompDirectiveDefault
		},
	}, func(r *remote, args []string) error {
		i, err := r.inspect(args)
		if err != nil {
			return err
		}
		if r.json {
			return r.report(i, "")
		}
		windows := "tumbling and calendar; sliding, cumulative and session need merge"
		swaps := "keeps open windows only while its state fingerprint is the same; it has no migrate"
		if i.Merge {
			windows = "tumbling, calendar, sliding, cumulative and session"
		}
		if i.Migrate {
			swaps = "can migrate another version's open windows"
		}
		for _, line := range [][2]string{
			{"Plugin", i.Ref}, {"Name", i.Name}, {"Digest", i.Digest}, {"Size", moduleSize(i.Bytes)}, {"Windows", windows}, {"Swap", swaps},
			{"Pushed", humanize.OptionalTime(i.Pushed.Truncate(time.Second))}, {"Used by", firstNames(i.UsedBy)},
		} {
			printLabelled(r.out, line[0], line[1])
		}
		return nil
	})
}

func (r *remote) inspect(args []string) (_ *api.Inspection, err error) {
	var wasm []byte
	ref := strings.Join(args, "")
	switch {
	case pluginstore.IsStored(ref):
		return r.Inspect(r.ctx, ref)
	case strings.HasPrefix(ref, "builtin:"):
		wasm, _, err = loader.Resolve(ref, "", fetchPlugin)
	default:
		ref, wasm, err = readPluginFile(args)
	}
	if err != nil {
		return nil, err
	}
	rt, err := sandbox.NewRuntime(sandbox.Options{CacheDir: cacheDir()})
	if err != nil {
		return nil, err
	}
	defer rt.Close()
	i, err := server.Inspect(r.ctx, rt, ref, wasm)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	return i, nil
}
