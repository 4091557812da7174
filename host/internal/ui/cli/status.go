package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func newStatusCommand() *cobra.Command {
	return remoteCommand(takesPipelineNames(&cobra.Command{
		Use:   "status NAME",
		Short: "Say how a pipeline is doing, and why its next window is still open",
		Long: `Say which window is due next, what it waits for, and which setting would close it.
Then come the watermark, the SLA, what became of every record, each partition or
shard, and the newest late and rejected records. Any host will do: it asks those
that run the pipeline.`,
		Example: "  wasmark status orders-per-5m\n  wasmark status orders-per-5m --json | jq .time.held_by",
	}, 1), func(r *remote, args []string) error {
		s, err := r.Status(r.ctx, args[0])
		if err != nil {
			return err
		}
		if r.json {
			return r.report(s, "")
		}
		return printStatus(r.out, s)
	})
}

// The text output shows only this much. The JSON has more.
const (
	shownPartitions = 10
	shownSamples    = 3
	shownSample     = 120
)

func printStatus(w io.Writer, s *api.Status) error {
	labels := map[string]string{
		api.TopicWindow: "Window", api.TopicWhy: "Why", api.TopicFix: "Way on",
		api.TopicWatermark: "Watermark", api.TopicSLA: "SLA", api.TopicRecords: "Records", api.TopicResults: "Results",
		api.TopicLargest: "Largest", api.TopicTables: "Tables",
	}
	previous, inFigures := "", false
	for _, sentence := range s.Explanation {
		label := labels[sentence.Topic]
		if sentence.Topic == api.TopicState {
			fmt.Fprintln(w, escaped(sentence.Text))
			continue
		}
		figure := sentence.Topic != api.TopicWindow && sentence.Topic != api.TopicWhy && sentence.Topic != api.TopicFix
		if previous == "" || figure && !inFigures {
			fmt.Fprintln(w)
		}
		if label == previous {
			label = ""
		}
		printLabelled(w, label, sentence.Text)
		previous, inFigures = labels[sentence.Topic], figure
	}
	if !inFigures {
		fmt.Fprintln(w)
	}
	printLabelled(w, "Plugin", s.Computes)
	printLabelled(w, "Applied", fmt.Sprintf("Revision %d, generation %d, with %s (%s).",
		s.Revision, s.Generation, s.Plugin, shortDigest(s.Digest)))
	printLabelled(w, "Owner", s.Owner)
	table := printPartitions
	if s.Shards != nil {
		table = printShards
	}
	if err := errors.Join(table(w, s), printKeys(w, s.Time)); err != nil {
		return err
	}
	printSamples(w, "rejected", s.Rejected)
	printSamples(w, "late", s.Late)
	return nil
}

// printLabelled prints text beside its label, and on a terminal folds it to fit.
func printLabelled(w io.Writer, label, text string) {
	const margin, widest = 11, 120
	text = escaped(text)
	if text == "" {
		return
	}
	if file, ok := w.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 3*margin {
			text = strings.Join(wrapLines(text, min(width, widest)-margin), "\n"+strings.Repeat(" ", margin))
		}
	}
	fmt.Fprintf(w, "%-*s%s\n", margin, label, text)
}

// wrapLines breaks text into lines at spaces. It never breaks inside backquotes, which hold text that the user may copy.
func wrapLines(text string, width int) (lines []string) {
	line, piece := "", ""
	for word := range strings.SplitAfterSeq(text, " ") {
		piece += word
		if strings.Count(piece, "`")%2 == 1 {
			continue
		}
		if line != "" && utf8.RuneCountInString(line+piece) > width {
			lines, line = append(lines, strings.TrimRight(line, " ")), ""
		}
		line, piece = line+piece, ""
	}
	return append(lines, line+piece)
}

const holdsWatermark = "<- holds the watermark"

func printShards(w io.Writer, s *api.Status) error {
	rows := [][]string{{"SHARD", "STATE", "WATERMARK", "OPEN", "RECORDS", "RESULTS", "HOST", ""}}
	for _, shard := range s.Shards {
		row := []string{strconv.Itoa(shard.Shard), string(shard.State), "", "", "", "", shard.Host, ""}
		if x := shard.Time; x != nil {
			copy(row[2:], []string{
				humanize.OptionalTime(x.Watermark), strconv.Itoa(x.OpenWindows), strconv.FormatUint(shard.Counts.Records, 10),
				strconv.FormatUint(shard.Counts.Results, 10),
			})
		}
		if x := s.Time; x != nil && x.HeldBy != nil && *x.HeldBy.Shard == shard.Shard {
			row[len(row)-1] = holdsWatermark
		}
		rows = append(rows, row)
	}
	fmt.Fprintln(w)
	return printRows(w, rows)
}

func printPartitions(w io.Writer, s *api.Status) error {
	x := s.Time
	if x == nil || len(x.Partitions) == 0 || x.PartitionCount == 1 && x.Partitions[0].Name == "" {
		return nil
	}
	rows := [][]string{{"SOURCE", "PARTITION", "STATE", "WATERMARK", "LAG", "LAST EVENT ARRIVED", ""}}
	for i, p := range x.Partitions[:min(len(x.Partitions), shownPartitions)] {
		row := []string{
			p.Source, humanize.TruncateRunes(p.Name, 40), p.State, humanize.OptionalTime(p.Watermark), humanize.RoundedDuration(p.Lag),
			humanize.OptionalTime(p.LastArrival.Truncate(time.Second)), "",
		}
		if i == 0 && x.HeldBy != nil {
			row[len(row)-1] = holdsWatermark
		}
		rows = append(rows, row)
	}
	fmt.Fprintln(w)
	err := printRows(w, rows)
	if more := x.PartitionCount - shownPartitions; more > 0 {
		fmt.Fprintf(w, "and %d more (%d of all %d are idle)\n", more, x.IdleCount, x.PartitionCount)
	}
	return err
}

func printKeys(w io.Writer, x *api.EventTime) error {
	if x == nil || len(x.Keys) == 0 {
		return nil
	}
	rows := [][]string{{"KEY", "WATERMARK"}}
	for _, k := range x.Keys[:min(len(x.Keys), shownPartitions)] {
		rows = append(rows, []string{humanize.TruncateRunes(k.Key, 40), humanize.OptionalTime(k.Watermark)})
	}
	fmt.Fprintln(w)
	err := printRows(w, rows)
	if more := x.KeyCount - (len(rows) - 1); more > 0 {
		fmt.Fprintf(w, "and %d more, which are not as far behind\n", more)
	}
	return err
}

func printSamples(w io.Writer, kind string, samples []api.Sample) {
	if len(samples) > 0 {
		fmt.Fprintf(w, "\nNewest %s:\n", kind)
	}
	for _, s := range samples[max(len(samples)-shownSamples, 0):] {
		if s.Source == "" {
			fmt.Fprintf(w, "  window [%s, %s) of key %s: %s\n",
				humanize.Time(s.Start), humanize.Time(s.End), strconv.Quote(humanize.TruncateRunes(s.Key, shownSample)), escaped(s.Reason))
			continue
		}
		fmt.Fprintf(w, "  %s #%d: %s\n    %s  %s\n", escaped(s.Source), s.Position, escaped(s.Reason),
			escaped(humanize.TruncateRunes(s.Subject, shownSample)), escaped(humanize.TruncateRunes(s.Payload, shownSample)))
	}
}
