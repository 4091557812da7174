package expr

import (
	"slices"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/plugins/stats/internal/number"
)

// The levels of precedence, from the one that binds least tightly.
const (
	orLevel = 1 + iota
	andLevel
	notLevel
	isLevel
	comparisonLevel
	concatLevel
	sumLevel
	productLevel
	signLevel
)

// reserved are the keywords that cannot name a field without backticks.
var reserved = []string{"and", "or", "is", "in", "between", "like", "when", "then", "else"}

// misplacedWords has the fix for words of SQL and other languages that people write after an operand.
var misplacedWords = map[string]string{
	"as":       "an entry gets its name from its key in YAML, so remove this",
	"where":    "after an aggregate, write filter (where …)",
	"over":     "each aggregate is over the pipeline's window already, so remove this",
	"within":   "write percentile(x, 0.99)",
	"order":    "write min_by(x, by), max_by(x, by) or top(n, x, by)",
	"ilike":    "write lower(x) like '…'",
	"contains": "write like '%…%'",
}

// parser rewrites between, nullif, case with a subject, and in unless its list is constant, as comparisons.
// So the later steps know fewer forms.
type parser struct {
	lexer
	token   token
	keyword string // the token in lower case, if it could be a keyword or an operator
	lastEnd int    // of the token before it
	depth   int
}

// Parse returns the tree of an expression. Its error is an [*Error].
func Parse(text string) (*Node, error) {
	if len(text) > MaxLength {
		return nil, &Error{1, "the expression is longer than " + strconv.Itoa(MaxLength>>10) + " KiB: move parts of it to let"}
	}
	p := &parser{lexer: lexer{text: text}}
	p.advance()
	n := p.expression(orLevel)
	if p.token.kind != endToken {
		p.unexpected("an operator")
	}
	if p.err != nil {
		return nil, p.err
	}
	return n, nil
}

func (p *parser) advance() {
	p.lastEnd = p.token.end
	p.token, p.keyword = p.next(), ""
	if p.token.kind == wordToken || p.token.kind == symbolToken {
		p.keyword = strings.ToLower(p.token.value)
	}
}

func (p *parser) accept(keyword string) bool {
	found := p.keyword == keyword
	if found {
		p.advance()
	}
	return found
}

func (p *parser) expect(keyword string) {
	if !p.accept(keyword) {
		p.unexpected(strconv.Quote(keyword))
	}
}

func (p *parser) refuse(at int, message string) {
	p.fail(at, message)
	p.token.kind, p.keyword = endToken, ""
}

// unexpected reports that the token is not what has to come next.
func (p *parser) unexpected(wanted string) {
	found := strconv.Quote(p.text[p.token.start:p.token.end])
	fix := "write " + wanted + " before it"
	switch keyword := p.keyword; {
	case p.token.kind == endToken:
		p.refuse(p.token.start, "the expression ends too early: add "+wanted)
		return
	case misplacedWords[keyword] != "" && wanted != "a value":
		fix = misplacedWords[keyword]
	case keyword == "," && p.depth == 0:
		fix = "write each expression in an entry of its own, and a decimal point in a number"
	case keyword == ")" && p.depth == 0:
		fix = "remove it, or open it with ("
	case slices.Contains(reserved, keyword):
		fix += ", or put it in backticks if it is a field's name"
	case p.token.kind == wordToken && wanted == "an operator":
		fix += ", or put a name with spaces in backticks"
	}
	p.refuse(p.token.start, "unexpected "+found+": "+fix)
}

// call returns a node that is written from the offset start up to the last token.
func (p *parser) call(name string, start, at int, args ...*Node) *Node {
	return &Node{Form: Call, Name: name, Args: args, Position: at + 1, Text: p.text[start:max(start, p.lastEnd)]}
}

func levelOf(operator string) int {
	switch operator {
	case "or":
		return orLevel
	case "and":
		return andLevel
	case "is":
		return isLevel
	case "=", "<>", "!=", "<", "<=", ">", ">=", "in", "between", "like", "not":
		return comparisonLevel
	case "||":
		return concatLevel
	case "+", "-":
		return sumLevel
	case "*", "/", "%":
		return productLevel
	}
	return 0
}

// expression reads an operand, and the operators after it that bind at least as tightly as the given level.
func (p *parser) expression(least int) *Node {
	start := p.token.start
	p.depth++
	if p.depth > MaxDepth {
		p.refuse(start, tooDeep)
	}
	left := p.operand()
	for last := 0; levelOf(p.keyword) >= least; {
		operator, at := p.keyword, p.token.start
		level := levelOf(operator)
		if level == comparisonLevel && last == comparisonLevel {
			p.refuse(at, "comparisons cannot be chained: join them with and")
		}
		p.advance()
		switch level {
		case orLevel, andLevel:
			terms := []*Node{left, p.expression(level + 1)}
			for p.accept(operator) {
				terms = append(terms, p.expression(level+1))
			}
			left = p.call(operator, start, at, terms...)
		case isLevel:
			left = p.nullTest(left, start, at)
		case comparisonLevel:
			left = p.comparison(operator, left, start, at)
		default:
			right := p.expression(level + 1)
			if operator == "-" && p.text[at-1] != ' ' && right.Form == Field && right.Position == at+2 {
				right.Hint = "if the hyphen before it belongs to a name, put that whole name in backticks"
			}
			left = p.call(operator, start, at, left, right)
		}
		last = level
	}
	p.depth--
	return left
}

var tooDeep = "the expression has more than " + strconv.Itoa(MaxDepth) + " levels: write a shorter one"

func (p *parser) nullTest(left *Node, start, at int) *Node {
	negated := p.accept("not")
	if !p.accept("null") {
		p.refuse(at, "is must be followed by null or not null: compare anything else with = or <>")
	}
	test := p.call("is null", start, at, left)
	if negated {
		return p.call("not", start, at, test)
	}
	return test
}

func (p *parser) comparison(operator string, left *Node, start, at int) *Node {
	args := []*Node{left}
	switch operator {
	case "not":
		operator = p.keyword
		if operator != "in" && operator != "between" && operator != "like" {
			p.refuse(at, "here not must be followed by in, between or like: write is not null, or put not before the whole condition")
		}
		p.advance()
		negated := p.comparison(operator, left, start, at)
		return p.call("not", start, at, negated)
	case "in":
		p.expect("(")
		args = p.list()
		p.expect(")")
		if allConstantsOfOneKind(args) {
			return p.call("in", start, at, append([]*Node{left}, args...)...)
		}
		for i, choice := range args {
			hintQuotes(choice)
			args[i] = p.call("=", start, choice.Position-1, left, choice)
		}
		return p.call("or", start, at, args...)
	case "between":
		low := p.expression(concatLevel)
		p.expect("and")
		high := p.expression(concatLevel)
		return p.call("and", start, at, p.call(">=", start, at, left, low), p.call("<=", start, at, left, high))
	case "!=":
		operator = "<>"
	}
	args = append(args, p.expression(concatLevel))
	if operator == "=" || operator == "<>" {
		hintQuotes(args[1])
	}
	if operator == "like" && p.accept("escape") {
		args = append(args, p.expression(concatLevel))
	}
	return p.call(operator, start, at, args...)
}

// allConstantsOfOneKind reports whether a list can be a set of numbers or of texts.
func allConstantsOfOneKind(list []*Node) bool {
	kind := list[0].Value.Kind
	isOther := func(n *Node) bool { return n.Form != Constant || n.Value.Kind != kind }
	return (kind == Number || kind == Text) && !slices.ContainsFunc(list, isOther)
}

// hintQuotes is for the right side of status = paid.
func hintQuotes(n *Node) {
	if n.Form == Field && n.Text == n.Name {
		n.Hint = "if it is meant as a text, write '" + n.Text + "'"
	}
}

func (p *parser) list() []*Node {
	items := []*Node{p.expression(orLevel)}
	for p.accept(",") {
		items = append(items, p.expression(orLevel))
	}
	return items
}

func (p *parser) operand() *Node {
	t, keyword := p.token, p.keyword
	n := &Node{Position: t.start + 1, Text: p.text[t.start:t.end]}
	opens := keyword == "(" || keyword == "+" || keyword == "-"
	if t.kind == endToken || slices.Contains(reserved, keyword) || t.kind == symbolToken && !opens {
		p.unexpected("a value")
		return n
	}
	p.advance()
	switch {
	case t.kind == textToken:
		n.Value = Value{Kind: Text, Text: []byte(t.value)}
	case t.kind == numberToken:
		parsed, ok := number.Parse([]byte(t.value))
		if !ok {
			p.refuse(t.start, t.value+" is beyond the greatest number: write one below 1.8e308")
		}
		n.Value = Value{Kind: Number, Number: parsed}
	case keyword == "null":
	case keyword == "true", keyword == "false":
		n.Value = Value{Kind: Bool, Bool: keyword == "true"}
	case keyword == "(":
		n = p.expression(orLevel)
		p.expect(")")
	case keyword == "+", keyword == "-":
		signed := p.expression(signLevel)
		n = p.call("sign "+keyword, t.start, t.start, signed)
		if keyword == "-" && signed.Form == Constant && signed.Value.Kind == Number {
			n = &Node{Position: n.Position, Text: n.Text, Value: Value{Kind: Number, Number: number.Negate(signed.Value.Number)}}
		}
	case keyword == "not":
		negated := p.expression(notLevel)
		n = p.call("not", t.start, t.start, negated)
	case keyword == "case":
		n = p.caseExpression(t.start)
	case t.kind == wordToken && p.accept("("):
		n = p.function(keyword, t.start)
	default:
		n.Form, n.Name = Field, t.value
	}
	return n
}

// caseExpression gives a call with a condition and a value for each branch, and then the value of else.
func (p *parser) caseExpression(start int) *Node {
	var subject *Node
	if p.keyword != "when" {
		subject = p.expression(orLevel)
	}
	var args []*Node
	for p.expect("when"); ; {
		condition := p.expression(orLevel)
		if subject != nil {
			condition = p.call("=", start, condition.Position-1, subject, condition)
		}
		p.expect("then")
		args = append(args, condition, p.expression(orLevel))
		if !p.accept("when") {
			break
		}
	}
	otherwise := &Node{}
	if p.accept("else") {
		otherwise = p.expression(orLevel)
	}
	p.expect("end")
	return p.call("case", start, start, append(args, otherwise)...)
}

// function reads a call from after its opening bracket.
func (p *parser) function(name string, start int) *Node {
	var args []*Node
	star, distinct := p.accept("*"), p.accept("distinct")
	if !star && p.keyword != ")" {
		args = p.list()
	}
	if name == "cast" {
		name = p.castTarget()
	} else if name == "substring" && len(args) == 1 && p.accept("from") {
		args = append(args, p.expression(orLevel))
		if p.accept("for") {
			args = append(args, p.expression(orLevel))
		}
	}
	var member string
	if name == "lookup" && p.keyword == ")" && strings.HasPrefix(p.rest(), ".") {
		member = p.members()[1:]
		p.token.end = p.i
	}
	p.expect(")")
	var filter *Node
	if p.accept("filter") {
		p.expect("(")
		p.expect("where")
		filter = p.expression(orLevel)
		p.expect(")")
	}
	n := p.call(name, start, start, args...)
	if name == "nullif" && len(args) == 2 && !distinct {
		n = p.call("case", start, start, p.call("=", start, start, args...), &Node{}, args[0])
	}
	n.Star, n.Distinct, n.Filter, n.Member = star, distinct, filter, member
	return n
}

func (p *parser) castTarget() string {
	p.expect("as")
	target := p.keyword
	if target != "number" && target != "text" {
		p.refuse(p.token.start, "there are only two types: write cast(x as number) or cast(x as text), and round(x, 2) for two places")
	}
	p.advance()
	return "cast as " + target
}
