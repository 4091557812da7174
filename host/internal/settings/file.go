package settings

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// readFile gives an entry for each key in a settings file. Values stay as they
// were written, so that a password of 0123 is not the number 83.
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
	file, err := parser.ParseBytes(data, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		return nil, syntaxError(path, err)
	}
	at := func(n ast.Node) string {
		p := n.GetToken().Position
		return fmt.Sprintf("%s:%d:%d", path, p.Line, p.Column)
	}
	var errs []error
	for _, doc := range file.Docs {
		mapping, ok := doc.Body.(*ast.MappingNode)
		if !ok {
			if doc.Body != nil {
				errs = append(errs, fmt.Errorf("%s: expected lines of the form `key: value`", at(doc.Body)))
			}
			continue
		}
		for _, pair := range mapping.Values {
			name := pair.Key.GetToken().Value
			text, single := scalar(name, pair.Value)
			if err := checkKey(name); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", at(pair.Key), err))
			} else if first, twice := found[name].(entry); twice {
				errs = append(errs, fmt.Errorf("%s: %s is already set at %s: keep one", at(pair.Key), name, first.Origin))
			} else if !single && name == "labels" {
				errs = append(errs, fmt.Errorf("%s: labels takes one line: write it as zone=a,disk=ssd", at(pair.Key)))
			} else if !single {
				errs = append(errs, fmt.Errorf("%s: %s takes a single value: quote it if it starts with punctuation", at(pair.Key), name))
			} else if text != "" {
				found[name] = entry{Text: text, Origin: at(pair.Value), Layer: fromFile}
			}
		}
	}
	return found, errors.Join(errs...)
}

// syntaxError leaves out the parser's own words, which quote the file.
func syntaxError(path string, err error) error {
	if e, ok := errors.AsType[yaml.Error](err); ok && e.GetToken() != nil {
		p := e.GetToken().Position
		path = fmt.Sprintf("%s:%d:%d", path, p.Line, p.Column)
	}
	return fmt.Errorf("%s: not valid YAML: write `key: value` lines with no indent, and quote a value that holds punctuation", path)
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
func scalar(name string, node ast.Node) (text string, ok bool) {
	switch n := node.(type) {
	case *ast.NullNode:
		return "", true
	case *ast.LiteralNode:
		return strings.TrimSpace(n.Value.Value), true
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode:
		return n.GetToken().Value, true
	case *ast.SequenceNode:
		items := make([]string, len(n.Values))
		for i, v := range n.Values {
			if items[i], ok = scalar("", v); !ok {
				return "", false
			}
		}
		return strings.Join(items, ","), name == "nats"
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
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return nil, fmt.Errorf("decode %s: %w", path, err)
	}
	return []byte(strings.ReplaceAll(string(data), "\r\n", "\n")), nil
}
