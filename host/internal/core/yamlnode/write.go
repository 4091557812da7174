package yamlnode

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml/token"
)

// YAML returns a list or a map as YAML in block style.
func (n *Node) YAML() []byte { return n.appendYAML(nil, "", "") }

// appendYAML writes a list or a map in block style. Its first line starts with lead, and the others with indent.
func (n *Node) appendYAML(dst []byte, lead, indent string) []byte {
	for _, item := range n.Items {
		if !item.HasChildren() {
			dst = append(dst, lead+"- "+item.inline()+"\n"...)
		} else {
			dst = item.appendYAML(dst, lead+"- ", indent+"  ")
		}
		lead = indent
	}
	for _, e := range n.Entries {
		dst = append(dst, lead+scalarYAML(e.Key)+":"...)
		if !e.Value.HasChildren() {
			dst = append(dst, " "+e.Value.inline()+"\n"...)
		} else {
			dst = e.Value.appendYAML(append(dst, '\n'), indent+"  ", indent+"  ")
		}
		lead = indent
	}
	return dst
}

func (n *Node) inline() string {
	if n.Kind == String {
		return scalarYAML(n.Text)
	}
	return string(n.JSON())
}

var plainSafe = regexp.MustCompile(`^[A-Za-z0-9$_]([A-Za-z0-9$_./()-]|[: ][A-Za-z0-9])*$`)

func scalarYAML(text string) string {
	if plainSafe.MatchString(text) && plainNode(text).Kind == String && token.ToNumber(text) == nil {
		return text
	}
	// Go's escapes are YAML's too, given valid UTF-8.
	return strconv.Quote(strings.ToValidUTF8(text, "\ufffd"))
}
