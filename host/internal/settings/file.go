package settings

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/textfile"
	"github.com/wasmark/wasmark/host/internal/core/yamlnode"
)

// readFile returns a rawValue for each key in a settings file. Values stay as they were written, so that a
// password of 0123 is not the number 83.
func readFile(path string) (map[string]any, error) {
	found := map[string]any{}
	if path == "" {
		return found, nil
	}
	if err := checkShowable(path); err != nil {
		return nil, fmt.Errorf("read settings: %w", err)
	}
	data, err := readBounded(path)
	if err != nil {
		return nil, fmt.Errorf("read settings: %w", err)
	}
	at := func(p yamlnode.Position) string { return fmt.Sprintf("%s:%d:%d", path, p.Line, p.Column) }
	report := &yamlnode.Report{Path: path}
	documents := yamlnode.Read(report, data, yamlnode.Verbatim)
	if fault, ok := errors.AsType[*yamlnode.Error](report.Err()); ok {
		// The reader's own message is dropped, because it may quote a secret.
		fault.Err = errors.New("not valid YAML: write `key: value` lines with no indent, and quote a value that holds punctuation")
		return nil, fault
	}
	var errs []error
	for _, document := range documents {
		if document.Kind != yamlnode.Map {
			errs = append(errs, fmt.Errorf("%s: expected lines of the form `key: value`", at(document.At)))
		}
		for _, pair := range document.Entries {
			name := pair.Key
			text, single := scalar(name, pair.Value)
			if err := checkKey(name); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", at(pair.At), err))
			} else if first, twice := found[name].(rawValue); twice {
				errs = append(errs, fmt.Errorf("%s: %s is already set at %s: keep one", at(pair.At), name, first.Origin))
			} else if !single && name == "labels" {
				errs = append(errs, fmt.Errorf("%s: labels takes one line: write it as zone=a,disk=ssd", at(pair.At)))
			} else if !single {
				errs = append(errs, fmt.Errorf("%s: %s takes a single value: quote it if it starts with punctuation", at(pair.At), name))
			} else if text != "" {
				found[name] = rawValue{Text: text, Origin: at(pair.Value.At), Layer: fromFile}
			}
		}
	}
	return found, errors.Join(errs...)
}

func checkKey(name string) error {
	names := make([]string, len(keys))
	for i, k := range keys {
		if k.name == name {
			return nil
		}
		names[i] = k.name
	}
	if near := spec.Suggest(name, names); near != "" {
		return fmt.Errorf("unknown setting %q: did you mean %q?", name, near)
	}
	if strings.ContainsAny(name, ":= ") || mayBeSecret(name) {
		return errors.New("expected `key: value`, with a space after the colon") // the rest may be a secret
	}
	return fmt.Errorf("unknown setting %q: `wasmark serve --help` lists the settings", name)
}

// scalar reads a single value. Only nats may also be a list.
func scalar(name string, n *yamlnode.Node) (text string, ok bool) {
	switch {
	case n.Block:
		return strings.TrimSpace(n.Text), true
	case n.IsScalar() || n.Kind == yamlnode.Null:
		return n.Text, true
	case n.Kind == yamlnode.List && name == "nats":
		items := make([]string, len(n.Items))
		for i, item := range n.Items {
			items[i], ok = scalar("", item)
			if !ok {
				return "", false
			}
		}
		return strings.Join(items, ","), true
	}
	return "", false
}

// readBounded reads a small text file as UTF-8 with plain line ends, however an
// editor saved it.
func readBounded(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit.SettingsBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > limit.SettingsBytes {
		return nil, fmt.Errorf("%s is over %d KiB, too large to hold settings", path, limit.SettingsBytes>>10)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return []byte(text), nil
}
