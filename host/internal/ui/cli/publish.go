package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/tools/records"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// publisher is one run of publish.
type publisher struct {
	*remote
	formatFlags
	subject, file, create string
	headerFlags           []string
	pack                  int

	header  jetstream.Header // of every message
	total   api.Published
	records int // in the messages of total
}

func newPublishCommand() *cobra.Command {
	var p publisher
	cmd := &cobra.Command{
		Use:   "publish SUBJECT [PAYLOAD...]",
		Short: "Store messages in JetStream, from arguments or a file",
		Long: `Store a message for each PAYLOAD, or for each record of a file, in order, and wait
until JetStream has acknowledged them. With neither, it reads standard input.

The file is NDJSON, JSON, CSV (rows become JSON objects) or a capture from tail --raw.
A capture brings its own subjects and headers, so SUBJECT may be left out.`,
		Example: `  wasmark publish orders.east '{"shop":"a","created_at":"2026-03-01T10:00:00Z"}' --create-stream ORDERS
  wasmark publish orders.east -f orders.csv
  wasmark publish orders.east -f orders.ndjson --pack 100
  wasmark publish -f capture.ndjson`,
		Args: func(_ *cobra.Command, args []string) error { return p.check(args) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&p.file, "file", "f", "", "publish the records of `FILE`; - is standard input")
	flags.StringArrayVarP(&p.headerFlags, "header", "H", nil, "add a header, `NAME:VALUE`, to every message")
	flags.StringVar(&p.create, "create-stream", "", "if no stream takes the subject, create one called `NAME`")
	flags.IntVar(&p.pack, "pack", 1, "put up to `N` records in a message, a line each, for pipelines with \"each: .\"")
	p.add(flags)
	return remoteCommand(cmd, func(r *remote, args []string) error {
		p.remote, p.total.Stored = r, map[string]int{}
		if len(args) > 1 {
			return p.finish(p.publish(func(_ context.Context, out *packer) error {
				for _, payload := range args[1:] {
					out.add(p.subject, p.header, []byte(payload))
				}
				return nil
			}))
		}
		return p.finish(p.publishFile())
	})
}

func (p *publisher) check(args []string) error {
	if err := p.formatFlags.check(); err != nil {
		return err
	}
	switch {
	case p.pack < 1 || p.pack > limit.EventsPerRecord:
		return fmt.Errorf("--pack is %d, and must be from 1 to %d", p.pack, limit.EventsPerRecord)
	case len(args) == 0 && p.file == "":
		return errors.New("publish needs a subject with payloads, or -f with a file of records")
	case len(args) > 1 && p.file != "":
		return errors.New("publish takes payloads or -f, not both")
	case len(args) == 2 && args[1] == "-":
		return errors.New("to publish standard input, leave the payload out or write -f -")
	case len(args) == 2:
		if info, err := os.Stat(args[1]); err == nil && info.Mode().IsRegular() && strings.Contains(args[1], ".") {
			return fmt.Errorf("%s is a file: to publish its records, write -f %[1]s", args[1])
		}
	}
	for _, header := range p.headerFlags {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return fmt.Errorf("--header %q is not NAME:VALUE", header)
		}
		p.header = append(p.header, jetstream.Field{Name: name, Value: strings.TrimSpace(value)})
	}
	if len(args) == 0 {
		return nil
	}
	p.subject = args[0]
	return spec.CheckPublish(p.subject)
}

func (p *publisher) publishFile() error {
	input, err := openInput(cmp.Or(p.file, "-"))
	if err != nil {
		return err
	}
	defer input.Close()
	if isTerminal(input.File) {
		fmt.Fprintln(p.note, "Type a record on each line, and end with Ctrl-D.")
	}
	return p.publish(func(ctx context.Context, out *packer) error { return p.read(ctx, input, out) })
}

// publish sends all messages that read has given as soon as the previous request is answered. Records from a slow pipe therefore
// never wait for a request to fill.
func (p *publisher) publish(read func(context.Context, *packer) error) error {
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	q := newMessageQueue()
	go func() {
		out := &packer{most: p.pack, send: func(m queuedMessage) { q.add(ctx, m) }}
		err := read(ctx, out)
		out.flush()
		q.close(err)
	}()
	for {
		batch, err := q.take(ctx)
		if len(batch) == 0 {
			return err
		}
		if err := p.send(batch); err != nil {
			return err
		}
	}
}

func (p *publisher) read(ctx context.Context, input *inputFile, out *packer) (err error) {
	note := func(message string) { fmt.Fprintln(p.note, "warning:", escaped(message)) }
	options := records.Options{Name: input.name, Format: records.Format(p.format), Decimal: decimalMarks[p.decimal], Note: note}
	if p.subject != "" {
		options.Fields, err = p.Fields(ctx, p.subject, p.create)
		if err != nil {
			return err
		}
	}
	reader, err := records.NewReader(input, options)
	if err != nil {
		return fmt.Errorf("%s: %w", input.name, err)
	}
	if p.subject == "" && reader.Format() != records.Capture {
		return usageErrorf("%s is not a capture, so it needs a subject: wasmark publish SUBJECT -f %s", input.name, p.file)
	}
	const shownFaults = 10
	for faults, read := uint64(0), false; ctx.Err() == nil; read = true {
		record, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF) && faults > 0:
			return fmt.Errorf("%s of %s could not be read, and did not go out", humanize.Count(faults, "record"), input.name)
		case errors.Is(err, io.EOF) && !read:
			return fmt.Errorf("%s holds no records (it was read as %s)", input.name, reader.Format())
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", input.name, err)
		case record.Fault == "":
			out.add(cmp.Or(p.subject, string(record.Subject)), p.headerOf(record), record.Payload)
		default:
			faults++
			if faults <= shownFaults {
				note(fmt.Sprintf("record %d: %s", record.Position, record.Fault))
			}
		}
	}
	return ctx.Err()
}

// headerOf adds those of the command to a capture's headers. It drops the Nats-* ones, because JetStream would act on them a second time.
func (p *publisher) headerOf(record *records.Record) jetstream.Header {
	if len(record.Headers) == 0 {
		return p.header
	}
	own := slices.DeleteFunc(api.HeaderOf(&record.Record.Record), func(f jetstream.Field) bool {
		return api.IsBrokerHeader(f.Name) || slices.ContainsFunc(p.header, func(given jetstream.Field) bool { return given.Name == f.Name })
	})
	return append(own, p.header...)
}

func (p *publisher) send(batch []queuedMessage) error {
	messages, records := make([]jetstream.Message, len(batch)), 0
	for i := range batch {
		messages[i], records = batch[i].Message, records+batch[i].records
	}
	published, err := p.Publish(p.ctx, p.create, messages)
	if err == nil {
		p.records += records
	}
	for name, n := range published.Stored {
		p.total.Stored[name] += n
	}
	if published.Created != nil {
		p.total.Created = published.Created
		if !p.json {
			fmt.Fprintln(p.out, escaped(fmt.Sprintf("created stream %s for %s", p.create, strings.Join(published.Created, ", "))))
		}
	}
	return err
}

// finish prints what was stored, even after an error, so that the user knows where to continue.
func (p *publisher) finish(err error) error {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(p.total.Stored)) {
		parts = append(parts, humanize.Count(p.total.Stored[name], "message")+" in "+name)
	}
	if len(parts) == 0 {
		return err
	}
	if p.pack > 1 {
		parts = append(parts, "with "+humanize.Count(p.records, "record"))
	}
	return errors.Join(err, p.report(p.total, "stored %s", strings.Join(parts, ", ")))
}
