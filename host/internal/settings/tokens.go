package settings

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/access"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/yamlnode"
)

// Tokens returns the admin token, the read token and those of the api-tokens file, which it reads. No error quotes that file,
// because a mistake can put a secret anywhere in it.
func (a API) Tokens() (tokens []*access.Token, err error) {
	if a.AdminToken != "" {
		tokens = append(tokens, &access.Token{Name: "api-admin-token", Hash: access.Hash(string(a.AdminToken)), Admin: true})
	}
	if a.ReadToken != "" {
		tokens = append(tokens, &access.Token{Name: "api-read-token", Hash: access.Hash(string(a.ReadToken))})
	}
	if a.TokensFile == "" {
		return tokens, nil
	}
	data, err := readBounded(a.TokensFile)
	if err != nil {
		return nil, fmt.Errorf("read api-tokens: %w", err)
	}
	report := &yamlnode.Report{Path: a.TokensFile}
	documents := yamlnode.Read(report, data, yamlnode.Verbatim)
	if fault, ok := errors.AsType[*yamlnode.Error](report.Err()); ok {
		fault.Err = errors.New("not valid YAML: check the indentation, and quote a value that starts with punctuation")
		return nil, fault
	}
	if len(documents) == 0 {
		report.Addf(yamlnode.Position{}, "there are no tokens here; if that is meant, write []")
	}
	for _, document := range documents {
		if document.Kind != yamlnode.List {
			report.Addf(document.At, `expected a list of tokens, each of which starts with "- name:"`)
		}
		for _, item := range document.Items {
			faults := report.Len()
			t := readToken(report, item)
			same := func(other *access.Token) bool { return other.Name == t.Name || other.Hash == t.Hash }
			if report.Len() == faults && slices.ContainsFunc(tokens, same) {
				report.Addf(item.At, "another token has this name or this secret; give each its own")
			}
			tokens = append(tokens, t)
		}
	}
	return tokens, report.Err()
}

var (
	tokenKeys   = []string{"name", "token", "role", "selector", "streams", "subjects", "buckets", "plugins"}
	tokenName   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$`)
	namePattern = regexp.MustCompile(`^[^\s./\\>?\[\]]+$`)
)

// wholeHost is the selector of a token that has no scope.
const wholeHost = "*"

func readToken(r *yamlnode.Report, item *yamlnode.Node) *access.Token {
	t := &access.Token{Scope: &access.Scope{}}
	for _, key := range []string{"name", "token", "role", "selector"} {
		if item.Child(key) == nil {
			r.Addf(item.At, "this token has no `%s`", key)
		}
	}
	for _, e := range item.Entries {
		if err := setTokenKey(t, e.Key, e.Value); err != nil {
			r.Addf(e.At, "%w", err)
		} else if item.Child(e.Key) != e.Value {
			r.Addf(e.At, "%s is set twice; a new token starts with a dash", e.Key)
		}
	}
	if s := t.Scope; r.Len() == 0 && s.Selector == nil {
		if len(s.Streams)+len(s.Subjects)+len(s.Buckets)+len(s.Plugins) > 0 {
			r.Addf(item.At, `the selector "*" gives the whole host, which no list can narrow; select by labels, or remove the lists`)
		}
		t.Scope = nil
	}
	return t
}

func setTokenKey(t *access.Token, key string, value *yamlnode.Node) (err error) {
	text, single := scalar(key, value)
	switch key {
	case "name":
		t.Name = text
		if !tokenName.MatchString(text) {
			return errors.New("name: use up to 64 letters, digits and . _ - @")
		}
	case "token":
		secret, err := parseAPIToken(text)
		if !single || text == "" {
			err = errors.New("takes a single value; quote it if it starts with punctuation")
		}
		if err != nil {
			return fmt.Errorf("token: %w", err)
		}
		t.Hash = access.Hash(string(secret))
	case "role":
		t.Admin = text == "admin"
		if !t.Admin && text != "read" {
			return errors.New("role: write read or admin")
		}
	case "selector":
		if single && text == wholeHost {
			return nil
		}
		t.Scope.Selector, err = spec.ParseSelector(text)
		if err != nil || t.Scope.Selector == nil {
			return errors.New(`selector: write labels, as in team=payments,tier!=test, or "*" in quotes for the whole host`)
		}
	case "streams":
		t.Scope.Streams, err = readList(key, value, namePattern.MatchString, `[ORDERS, "PAY_*"]`)
	case "buckets":
		t.Scope.Buckets, err = readList(key, value, namePattern.MatchString, `[RATES, "PAY_*"]`)
	case "plugins":
		t.Scope.Plugins, err = readList(key, value, namePattern.MatchString, `[fraud, "pay-*"]`)
	case "subjects":
		isFilter := func(text string) bool { return spec.CheckFilter(text) == nil }
		t.Scope.Subjects, err = readList(key, value, isFilter, `["orders.>", "*.payments"]`)
	default:
		return fmt.Errorf("unknown key; a token has %s", strings.Join(tokenKeys, ", "))
	}
	return err
}

func readList(key string, list *yamlnode.Node, valid func(string) bool, example string) (texts []string, err error) {
	invalid := func(item *yamlnode.Node) bool { return !item.IsScalar() || !valid(item.Text) }
	if list.Kind != yamlnode.List || slices.ContainsFunc(list.Items, invalid) {
		return nil, fmt.Errorf("%s: write a list such as %s", key, example)
	}
	for _, item := range list.Items {
		texts = append(texts, item.Text)
	}
	return texts, nil
}
