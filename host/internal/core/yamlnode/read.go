package yamlnode

import (
	"errors"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/textfile"
)

// Mode says how [Read] treats a file.
type Mode uint8

const (
	// Standard resolves aliases and merge keys, and refuses duplicate keys and every tag but !!str.
	Standard Mode = iota
	// Strict is Standard, but also refuses what pasting often leaves in a file,
	// such as typographic quotes, invisible spaces and tabs.
	Strict
	// Verbatim resolves nothing and keeps duplicate keys, so that the caller can judge them.
	// It suits a file of secrets, in which a value that starts with * or ! is no alias or tag.
	Verbatim
)

// Read returns the documents of a YAML file, without the empty ones, and adds the file's faults to r.
// The messages may quote the file. The caller must bound the size of data.
func Read(r *Report, data []byte, mode Mode) (roots []*Node) {
	text, err := textfile.Decode(data)
	if err != nil {
		r.Addf(Position{}, "%w", err)
		return nil
	}
	text = strings.ReplaceAll(text, "\r", "\n") // YAML takes a lone carriage return for a line end
	if mode == Strict {
		var ok bool
		text, ok = checkLines(r, text)
		if !ok {
			return nil
		}
	}
	// Pipelines come in over the network, and the parser has had panics on malformed input.
	defer func() {
		if cause := recover(); cause != nil {
			roots = nil
			r.Addf(Position{}, "not valid YAML: %v", cause)
		}
	}()
	tokens := lexer.Tokenize(text)
	src := locate(text, tokens)
	if mode == Strict {
		checkTypography(r, tokens)
		src.checkComments(r, tokens)
	}
	if mode != Verbatim && r.Len() == 0 {
		tokens = src.rejoinCalls(r, tokens)
	}
	if r.Len() > 0 || !checkShape(r, tokens) {
		return nil
	}
	b := &builder{Report: r, source: src, verbatim: mode == Verbatim}
	for _, document := range splitDocuments(tokens) {
		file, err := parser.Parse(document, 0, parser.AllowDuplicateMapKey())
		if err != nil {
			if mode != Strict || !src.reportUnquoted(r, document, err) {
				reportSyntax(r, err)
			}
			continue
		}
		for _, doc := range file.Docs {
			b.anchors = map[string]anchor{}
			if root := b.build(doc.Body, 0); root.Kind != Null {
				roots = append(roots, root)
			}
		}
	}
	if b.gaveUp {
		return nil
	}
	return roots
}

// splitDocuments cuts at each ---, because the parser drops all that follows an empty document.
func splitDocuments(tokens token.Tokens) []token.Tokens {
	var documents []token.Tokens
	start := 0
	for i, t := range tokens {
		if t.Type == token.DocumentHeaderType {
			if tokens[start].Type != token.DirectiveType {
				documents = append(documents, tokens[start:i])
			}
			start = i + 1
		}
	}
	return append(documents, tokens[start:])
}

func reportSyntax(r *Report, err error) {
	syntax, ok := errors.AsType[yaml.Error](err)
	if !ok {
		r.Addf(Position{}, "not valid YAML: %w", err)
		return
	}
	fix := "check the indentation, and put quotes around text that holds : # { [ or starts with * & > @"
	if strings.Contains(syntax.GetMessage(), "quoted text") {
		fix = "close the quote"
	}
	r.Addf(positionOf(syntax.GetToken()), "not valid YAML: %s; %s", syntax.GetMessage(), fix)
}

const (
	tooDeep = "values are nested more than %d deep, the limit"
	tooMany = "the file holds more than %d keys and values, the limit (an alias counts as all that it stands for)"
)

// checkShape applies the limits to the tokens, before the parser spends memory
// on them. Its counts may be too low, so the builder counts again, exactly.
func checkShape(r *Report, tokens token.Tokens) (ok bool) {
	var (
		columns      []int // of the open block collections
		flow, values int
	)
	open := func(t *token.Token) {
		column := positionOf(t).Column
		for len(columns) > 0 && columns[len(columns)-1] >= column {
			columns = columns[:len(columns)-1]
		}
		columns = append(columns, column)
	}
	for i, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			flow++
		case token.SequenceEndType, token.MappingEndType:
			flow = max(flow-1, 0)
		case token.CollectEntryType:
			values++
		case token.SequenceEntryType, token.MappingKeyType:
			values++
			open(t)
		case token.MappingValueType:
			values++
			key := tokens[max(i-1, 0)]
			if len(key.Value) > limit.PipelineKeyBytes {
				r.Addf(positionOf(key), "the key %s is longer than %d bytes, the limit", Quote(key.Value), limit.PipelineKeyBytes)
				return false
			}
			if flow == 0 {
				open(key)
			}
		}
		if len(columns)+flow > limit.PipelineDepth {
			r.Addf(positionOf(t), tooDeep, limit.PipelineDepth)
			return false
		}
		if values > limit.PipelineValues {
			r.Addf(positionOf(t), tooMany, limit.PipelineValues)
			return false
		}
	}
	return true
}

func positionOf(t *token.Token) Position {
	if t == nil || t.Position == nil {
		return Position{1, 1}
	}
	return Position{max(t.Position.Line, 1), max(t.Position.Column, 1)}
}
