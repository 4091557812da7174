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

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/tools/records"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// publisher is one run of publish.
type publisher struct {
	*remote
	formatFlags
	subject, file, create string
	headerFlags           []string

	headers map[string][]string
	total   api.Published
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
  wasmark publish -f capture.ndjson`,
		Args: func(_ *cobra.Command, args []string) error { return p.check(args) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&p.file, "file", "f", "", "publish the records of `FILE`; - is standard input")
	flags.StringArrayVarP(&p.headerFlags, "header", "H", nil, "add a header, `NAME:VALUE`, to every message")
	flags.StringVar(&p.create, "create-stream", "", "if no stream takes the subject, create one called `NAME`")
	p.add(flags)
	return remoteCommand(cmd, func(r *remote, args []string) error {
		p.remote, p.total.Stored = r, map[string]int{}
		if len(args) > 1 {
			return p.finish(p.publishPayloads(args[1:]))
		}
		return p.finish(p.publishFile())
	})
}

func (p *publisher) check(args []string) error {
	if err := p.formatFlags.check(); err != nil {
		return err
	}
	switch {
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
	p.headers = map[string][]string{}
	for _, header := range p.headerFlags {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return fmt.Errorf("--header %q is not NAME:VALUE", header)
		}
		p.headers[name] = append(p.headers[name], strings.TrimSpace(value))
	}
	if len(args) == 0 {
		return nil
	}
	p.subject = args[0]
	return spec.CheckPublish(p.subject)
}

func (p *publisher) publishPayloads(payloads []string) error {
	for payloads := range slices.Chunk(payloads, limit.PublishMessages) {
		var batch []api.Message
		for _, payload := range payloads {
			batch = append(batch, api.Message{Subject: p.subject, Headers: p.headers, Payload: api.Payload(records.NewPayload([]byte(payload)))})
		}
		if err := p.send(batch); err != nil {
			return err
		}
	}
	return nil
}

// publishFile sends all records that have been read as soon as the previous request is answered. Records from a slow pipe
// therefore never wait for a batch to fill.
func (p *publisher) publishFile() error {
	input, err := openInput(cmp.Or(p.file, "-"))
	if err != nil {
		return err
	}
	defer input.Close()
	if isTerminal(input.File) {
		fmt.Fprintln(p.note, "Type a record on each line, and end with Ctrl-D.")
	}
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	q := newMessageQueue()
	go func() { q.close(p.read(ctx, input, q)) }()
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

func (p *publisher) read(ctx context.Context, input *inputFile, q *messageQueue) (err error) {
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
			q.add(ctx, p.message(record), len(record.Payload)+len(record.Headers))
		default:
			faults++
			if faults <= shownFaults {
				note(fmt.Sprintf("record %d: %s", record.Position, record.Fault))
			}
		}
	}
	return ctx.Err()
}

// message converts a record. It drops a capture's Nats-* headers, because JetStream would act on them a second time.
func (p *publisher) message(record *records.Record) api.Message {
	m := api.Message{
		Subject: cmp.Or(p.subject, string(record.Subject)), Headers: p.headers,
		Payload: api.Payload(records.NewPayload(slices.Clone(record.Payload))),
	}
	if len(record.Headers) == 0 {
		return m
	}
	m.Headers = map[string][]string{}
	for frame, rest, ok := abi.Next(record.Headers); ok; frame, rest, ok = abi.Next(rest) {
		if h := new(abi.Header); h.Decode(frame) && !api.IsBrokerHeader(string(h.Name)) {
			m.Headers[string(h.Name)] = append(m.Headers[string(h.Name)], string(h.Value))
		}
	}
	maps.Copy(m.Headers, p.headers)
	return m
}

func (p *publisher) send(batch []api.Message) error {
	published, err := p.Publish(p.ctx, api.Publication{Messages: batch, CreateStream: p.create})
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
	return errors.Join(err, p.report(p.total, "stored %s", strings.Join(parts, ", ")))
}
