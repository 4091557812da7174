package graph

import "strings"

// route is an edge of a stream, and one of the filters that it has there.
type route struct {
	edge   int
	filter string
}

// router is a tree of subject tokens that finds the routes which overlap a filter.
type router struct {
	next   map[string]*router
	routes []route
}

func (r *router) add(to route) {
	for token := range strings.SplitSeq(to.filter, ".") {
		if r.next == nil {
			r.next = map[string]*router{}
		}
		if r.next[token] == nil {
			r.next[token] = &router{}
		}
		r = r.next[token]
	}
	r.routes = append(r.routes, to)
}

func (r *router) match(found []route, filter string) []route {
	token, rest, more := strings.Cut(filter, ".")
	follow := func(key string) {
		switch child := r.next[key]; {
		case child == nil:
		case token == everything:
			found = child.match(append(found, child.routes...), everything)
		case key == everything || !more:
			found = append(found, child.routes...)
		default:
			found = child.match(found, rest)
		}
	}
	if token == "*" || token == everything {
		for key := range r.next {
			follow(key)
		}
	} else {
		follow(token)
		follow("*")
		follow(everything)
	}
	return found
}

// meet returns the filter for the subjects that match both a and b, if there are any.
func meet(a, b string) (string, bool) {
	x, restA, moreA := strings.Cut(a, ".")
	y, restB, moreB := strings.Cut(b, ".")
	switch {
	case x == everything:
		return b, true
	case y == everything:
		return a, true
	case moreA != moreB, x != y && x != "*" && y != "*":
		return "", false
	case x == "*":
		x = y
	}
	if !moreA {
		return x, true
	}
	rest, ok := meet(restA, restB)
	if !ok {
		return "", false
	}
	return x + "." + rest, true
}
