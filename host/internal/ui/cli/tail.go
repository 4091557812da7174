package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/tools/records"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func newTailCommand() *cobra.Command {
	var t api.Tail
	var late, rejected, raw bool
	cmd := &cobra.Command{
		Use:   "tail [NAME]",
		Short: "Follow a pipeline's results, its late or rejected records, or a stream",
		Long: `Print a pipeline's results, or its late or rejected records, or the messages of a
stream or a subject, one on each line: those that are stored, and then new ones.

--raw writes a capture, with each message's subject, headers and arrival time, which
replay, tune, test and publish read.`,
		Example: `  wasmark tail orders-per-5m
  wasmark tail orders-per-5m --rejected --no-follow
  wasmark tail --subject 'orders.>' --from now -n 1000 --raw > sample.ndjson`,
		Args: func(_ *cobra.Command, args []string) error {
			switch {
			case len(args) > 1, (len(args) == 0) == (t.Stream == "" && t.Subject == ""):
				return errors.New("tail needs one pipeline's name, or else --stream or --subject")
			case len(args) == 0 && (late || rejected):
				return errors.New("--late and --rejected need a pipeline's name")
			case len(args) == 1 && (args[0] == "" || strings.ContainsAny(args[0], ".*>")):
				return fmt.Errorf("%q is not a pipeline's name; for a subject, write --subject '%[1]s'", args[0])
			}
			return nil
		},
		ValidArgsFunction: completeFromHost(1, pipelineNames),
	}
	flags := cmd.Flags()
	flags.BoolVar(&late, "late", false, "follow the pipeline's late records")
	flags.BoolVar(&rejected, "rejected", false, "follow the pipeline's rejected records")
	flags.StringVar(&t.Stream, "stream", "", "follow the stream called `NAME`")
	flags.StringVar(&t.Subject, "subject", "", "follow a `SUBJECT`, which may hold wildcards")
	flags.StringVar(&t.From, "from", "start", "begin at `WHEN`: start, now, an arrival time, or 2h for that long ago")
	flags.Uint64VarP(&t.Count, "count", "n", 0, "stop after `N` messages")
	flags.BoolVar(&t.NoFollow, "no-follow", false, "stop after the messages that are stored now")
	flags.BoolVar(&raw, "raw", false, "write a capture")
	remoteCommand(cmd, func(r *remote, args []string) error {
		if len(args) == 1 {
			t.Pipeline = args[0]
		}
		if late {
			t.Output = "late"
		} else if rejected {
			t.Output = "rejected"
		}
		return r.tail(t, raw)
	})
	cmd.MarkFlagsMutuallyExclusive("late", "rejected")
	cmd.MarkFlagsMutuallyExclusive("raw", "json")
	return cmd
}

func (r *remote) tail(t api.Tail, raw bool) error {
	if t.From != "start" && t.From != "now" {
		from, err := parseTime("--from", t.From)
		if err != nil {
			return usageErrorf("%w, nor start or now", err)
		}
		t.From = humanize.Time(from)
	}
	// A script that uses --from now can wait for this line before it publishes.
	begun := func() {
		if !t.NoFollow && (t.From == "now" || isTerminal(r.out)) {
			fmt.Fprintln(r.note, "following; Ctrl-C stops")
		}
	}
	err := r.Tail(r.ctx, t, begun, func(s *api.Stored) error {
		if raw {
			return r.capture(s)
		}
		return r.report(s, "%s", tailText(&t, s))
	})
	if r.ctx.Err() != nil {
		return nil //nolint:nilerr // Ctrl-C is the usual way to end
	}
	return err
}

func (r *remote) capture(s *api.Stored) error {
	m := s.JetStreamMessage()
	record := api.RecordOf(&m)
	record.Arrival = s.Arrival.UnixNano()
	var line bytes.Buffer
	if err := records.NewCaptureWriter(&line).Write(&record); err != nil {
		return err
	}
	_, err := fmt.Fprintln(r.out, escaped(string(bytes.TrimSuffix(line.Bytes(), []byte("\n")))))
	return err
}

func tailText(t *api.Tail, s *api.Stored) string {
	m := s.JetStreamMessage()
	header := func(name string) string { return output.Unescape(m.Header.Get(name)) }
	var compact bytes.Buffer
	if json.Compact(&compact, m.Data) == nil {
		m.Data = compact.Bytes()
	}
	switch {
	case t.Pipeline == "":
		return fmt.Sprintf("%s #%d  %s", m.Subject, s.Sequence, m.Data)
	case t.Output == "":
		return string(m.Data)
	case header(output.Position) == "":
		return fmt.Sprintf("window [%s, %s) of key %q: %s",
			header(output.Start), header(output.End), header(output.Key), header(output.Reason))
	}
	return fmt.Sprintf("%s #%s: %s  %s", header(output.Source), header(output.Position), header(output.Reason), m.Data)
}
