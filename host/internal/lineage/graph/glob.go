package graph

import (
	"regexp"
	"strings"
)

// glob is a pattern with dbt's wildcards: *, ?, [abc], [a-z] and [!abc].
type glob struct {
	text    string
	pattern *regexp.Regexp // nil without wildcards, or if they make no sense, as in [z-a]
}

var wildcards = regexp.MustCompile(`\*\*/|\*\*|\*|\?|\[!?\]?[^\]]*\]`)

func newGlob(text string) glob {
	if !wildcards.MatchString(text) {
		return glob{text: text}
	}
	return compileGlob(text, map[string]string{"**/": ".*/", "**": ".*", "*": ".*", "?": "."})
}

// newPathGlob returns a glob in which only ** goes past a slash.
func newPathGlob(text string) glob {
	return compileGlob(text, map[string]string{"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"})
}

func compileGlob(text string, meanings map[string]string) glob {
	var expression strings.Builder
	done := 0
	for _, at := range wildcards.FindAllStringIndex(text, -1) {
		wildcard := text[at[0]:at[1]]
		meaning, simple := meanings[wildcard]
		if !simple {
			set, negated := strings.CutPrefix(wildcard[1:len(wildcard)-1], "!")
			set = regexp.QuoteMeta(set) // which leaves the dash of a range alone
			if negated {
				set = "^" + set
			}
			meaning = "[" + set + "]"
		}
		expression.WriteString(regexp.QuoteMeta(text[done:at[0]]) + meaning)
		done = at[1]
	}
	pattern, _ := regexp.Compile("^" + expression.String() + regexp.QuoteMeta(text[done:]) + "$") // nil makes it plain text
	return glob{text, pattern}
}

// matches also takes the pattern for plain text, so that a name with brackets in it can be selected.
func (g glob) matches(text string) bool {
	return text == g.text || g.pattern != nil && g.pattern.MatchString(text)
}
