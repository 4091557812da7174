package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/table"
	"github.com/wasmark/wasmark/host/internal/settings"
	"github.com/wasmark/wasmark/host/internal/tools/replay"
	"github.com/wasmark/wasmark/host/internal/tools/tune"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

const (
	defaultCompleteness = 0.99
	defaultSample       = 100_000
)

type tuneFlags struct {
	reading            readingFlags
	completeness, html string
	lags, partitionBy  []string
	json               bool

	options tune.Options
}

func newTuneCommand() *cobra.Command {
	var f tuneFlags
	cmd := &cobra.Command{
		Use:   "tune PIPELINE [FILE]",
		Short: "Show what each watermark lag would cost and save, and recommend one",
		Long: `Show, for a range of lags, how many events would be late, how long results would
wait and how many windows would be open. Recommend the least lag that keeps a
share of the events, and compare it with adaptive and per-partition watermarks.

FILE is anything that replay reads, and needs no broker. Without it, tune samples
the newest messages of the pipeline's streams: on --nats, or on the embedded
broker of a host on this machine. It changes nothing.`,
		Example: "  wasmark tune orders.yaml orders.csv --arrival received_at\n" +
			"  wasmark tune orders.yaml --completeness 99.9% --html lag.html",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || len(args) > 2 {
				return fmt.Errorf("tune needs a pipeline file and at most one file of records, but got %d argument(s)", len(args))
			}
			return f.check(cmd, len(args) == 2)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			err := f.run(cmd, args[0], append(args, "")[1])
			if cmd.Context().Err() != nil {
				return exitInterrupted
			}
			return err
		},
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.StringVar(&f.completeness, "completeness", "", "the `SHARE` of events to keep (default: the pipeline's, or 99%)")
	set.StringSliceVar(&f.lags, "lags", nil, "the `LAGS` to show, such as 0s,5s,1m (default: chosen from the disorder)")
	set.StringArrayVar(&f.partitionBy, "partition-by", nil,
		"compare with a watermark per `WAY`: none, subject, token:N, header:NAME, plugin or field:NAME")
	set.IntVar(&f.options.Records, "sample", 0,
		"study `N` records: the first of a file (default: all), or the newest of the streams (default: 100000)")
	set.BoolVar(&f.json, "json", false, "print the report as JSON")
	set.StringVar(&f.html, "html", "", "also write the report, with plots, to `FILE`")
	f.reading.add(set)
	settings.AddConnectionFlags(set)
	return cmd
}

func (f *tuneFlags) check(cmd *cobra.Command, hasFile bool) (err error) {
	o := &f.options
	switch {
	case !hasFile && f.reading.arrival+f.reading.format+f.reading.decimal != "":
		return errors.New("--arrival, --format and --decimal say how to read a FILE; name one, or leave them out")
	case cmd.Flags().Changed("sample") && o.Records < 1:
		return fmt.Errorf("--sample %d: give the number of records to study, such as %d", o.Records, defaultSample)
	case len(f.lags) > limit.TuneLags:
		return fmt.Errorf("--lags lists %d lags, and the limit is %d", len(f.lags), limit.TuneLags)
	case f.html == "-":
		return errors.New("--html needs a file, since standard output carries the report")
	}
	if f.completeness != "" {
		o.Completeness, err = parseShare(f.completeness)
		if err != nil {
			return err
		}
	}
	for _, text := range f.lags {
		lag, err := spec.ParseDuration(strings.TrimSpace(text))
		if err != nil {
			return fmt.Errorf("--lags: %w", err)
		} else if lag < 0 || lag > limit.Duration {
			return fmt.Errorf("--lags: %s is out of range; use from 0s to %s", text, humanize.Duration(limit.Duration))
		}
		o.Lags = append(o.Lags, lag)
	}
	for _, text := range f.partitionBy {
		partitioning, err := tune.ParsePartitioning(text)
		if err != nil {
			return fmt.Errorf("--partition-by %w", err)
		}
		o.Partitionings = append(o.Partitionings, partitioning)
	}
	return f.reading.check()
}

// parseShare reads 99.5%, 99.5 and 0.995 alike.
func parseShare(text string) (float64, error) {
	number, percent := strings.CutSuffix(text, "%")
	number = strings.TrimSpace(number)
	share, err := strconv.ParseFloat(number, 64)
	if err == nil && (percent || share > 1) {
		share, err = strconv.ParseFloat(number+"e-2", 64) // dividing would round twice
	}
	if err == nil && share > 0 && share <= 1 {
		return share, nil
	}
	return 0, fmt.Errorf("--completeness %q: give a share above 0%% and up to 100%%, such as 99.5%%", text)
}

func (f *tuneFlags) run(cmd *cobra.Command, pipelinePath, inputPath string) error {
	ctx, stderr := cmd.Context(), cmd.ErrOrStderr()
	pipeline, err := pickPipeline(cmd, pipelinePath, inputPath, f.reading.name)
	if err != nil {
		return err
	}
	for _, path := range []string{pipelinePath, inputPath} {
		if sameFile(f.html, path) {
			return usageErrorf("--html %s is the same file as %s, and would overwrite it; choose another", f.html, path)
		}
	}
	rt, err := sandbox.NewRuntime(sandbox.Options{CacheDir: cacheDir()})
	if err != nil {
		return err
	}
	defer rt.Close()
	plugin, err := loader.Open(ctx, rt, pipeline, loader.Options{Fetch: fetchPlugin, Arrival: true})
	if err != nil {
		return err
	}
	plugin.Close() // it is opened again once it is known whether the records have arrival times
	printConfigWarnings(stderr, loader.Warnings(pipeline, plugin))

	tables, _, err := f.reading.tables.read(pipeline, warnOn(stderr))
	if err != nil {
		return err
	}
	var in *tune.Input
	if inputPath == "" {
		in, err = f.sample(cmd, pipeline)
	} else {
		var file *inputFile
		file, err = openInput(inputPath)
		if err != nil {
			return err
		}
		defer file.Close()
		in, err = tune.FromFile(pipeline, f.reading.file(replay.Interruptible(ctx, file), file.name, plugin.Fields()), warnOn(stderr))
	}
	if err != nil {
		return err
	}

	o := f.options
	o.Pipeline, o.Completeness = pipeline, cmp.Or(o.Completeness, pipeline.Watermark.Completeness, defaultCompleteness)
	o.Fields = plugin.Fields()
	o.Open = func(p *spec.File) (engine.Plugin, error) {
		plugin, err := loader.Open(ctx, rt, p, loader.Options{
			Fetch: fetchPlugin, Arrival: in.Arrival, Log: slog.New(slog.NewTextHandler(stderr, nil)),
		})
		if err != nil {
			return nil, err
		}
		return table.Attach(plugin, tables, plugin.Tables()), nil
	}
	report, err := tune.Study(ctx, in, o)
	if err != nil {
		return err
	}
	return f.write(cmd, report)
}

func sameFile(a, b string) bool {
	one, errA := os.Stat(a)
	two, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(one, two)
}

func (f *tuneFlags) sample(cmd *cobra.Command, pipeline *spec.File) (*tune.Input, error) {
	if err := tune.CheckStreams(pipeline); err != nil {
		return nil, err
	}
	conn, err := attach(cmd)
	if err != nil {
		return nil, fmt.Errorf("without a FILE, tune samples the pipeline's streams: %w", err)
	}
	defer conn.Close()
	return tune.FromStreams(cmd.Context(), conn, pipeline, cmp.Or(f.options.Records, defaultSample))
}

func (f *tuneFlags) write(cmd *cobra.Command, report *tune.Report) error {
	out := cmd.OutOrStdout()
	if f.json {
		enc := json.NewEncoder(out)
		enc.SetIndent("", "  ")
		if err := enc.Encode(report); err != nil {
			return err
		}
	} else {
		for _, line := range report.Lines() {
			fmt.Fprintln(out, printable(line))
		}
	}
	if f.html == "" {
		return nil
	}
	var page bytes.Buffer
	err := report.WriteHTML(&page)
	if err == nil {
		err = os.WriteFile(f.html, page.Bytes(), 0o666)
	}
	if err != nil {
		return fmt.Errorf("--html: %w", err)
	}
	return nil
}
