package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func newGetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get NAME KEY",
		Short: "Print a key's open windows with their values so far, and its newest result",
		Long: `Print a key's open windows with the values that they would give now, and the result
that was last sent for it. This works on a copy, so it changes and publishes nothing.`,
		Example: "  wasmark get orders-per-5m store-17\n  wasmark get totals ''",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 || args[0] == "" {
				return errors.New("get needs a pipeline's name and one key; a pipeline without keys has the key ''")
			}
			return nil
		},
		ValidArgsFunction: completeFromHost(1, pipelineNames),
	}
	return remoteCommand(cmd, func(r *remote, args []string) error {
		k, err := r.Key(r.ctx, args[0], args[1])
		if err != nil {
			return err
		}
		if r.json {
			return r.report(k, "")
		}
		if err := r.printOpenWindows(k); err != nil {
			return err
		}
		return r.report(nil, "%s", describeNewest(k))
	})
}

func (r *remote) printOpenWindows(k *api.Key) error {
	if k.FromCheckpoint {
		fmt.Fprintf(r.note, "%s is not running now, so this is from its checkpoint.\n", k.Name)
	}
	if len(k.Windows) == 0 {
		return r.report(nil, "%q has no open window.", k.Key)
	}
	rows := [][]string{{"START", "END", "STATE", "VALUE SO FAR"}}
	for _, w := range k.Windows {
		state, value := "open", string(w.Value)
		if w.Fired {
			state = "fired"
		}
		if w.Partial {
			state += ", partial"
		}
		if w.Failure != "" {
			state, value = "failed", w.Failure
		} else if value == "" {
			value = "(the plugin gives no result)"
		}
		rows = append(rows, []string{humanize.Time(w.Start), humanize.Time(w.End), state, value})
	}
	if k.More {
		defer fmt.Fprintln(r.out, "Later windows are left out.")
	}
	return printRows(r.out, rows)
}

func describeNewest(k *api.Key) string {
	result, sent := output.ReadResult(k.Newest)
	switch {
	case k.NewestUnknown != "":
		return "The newest result is not known: " + k.NewestUnknown + "."
	case !sent:
		return "No result is in the sink."
	case result.Deleted:
		result.Value = []byte("deleted by a recompute")
	}
	return fmt.Sprintf("Newest result, for %s to %s: %s", humanize.Time(result.Start), humanize.Time(result.End), result.Value)
}
