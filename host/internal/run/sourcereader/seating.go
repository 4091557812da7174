package sourcereader

import "strings"

// seating is a tree of subject tokens that finds the seats whose filters match a subject.
type seating struct {
	next  map[string]*seating
	seats map[*seat]struct{}
}

func (t *seating) add(filter string, s *seat) {
	for token := range strings.SplitSeq(filter, ".") {
		if t.next == nil {
			t.next = map[string]*seating{}
		}
		if t.next[token] == nil {
			t.next[token] = &seating{}
		}
		t = t.next[token]
	}
	if t.seats == nil {
		t.seats = map[*seat]struct{}{}
	}
	t.seats[s] = struct{}{}
}

func (t *seating) remove(filter string, s *seat) {
	token, rest, more := strings.Cut(filter, ".")
	child := t.next[token]
	switch {
	case child == nil:
		return
	case more:
		child.remove(rest, s)
	default:
		delete(child.seats, s)
	}
	if len(child.seats)+len(child.next) == 0 {
		delete(t.next, token)
	}
}

// match appends a seat once for each of its filters that matches.
func (t *seating) match(found []*seat, subject string) []*seat {
	token, rest, more := strings.Cut(subject, ".")
	for _, key := range [...]string{token, "*", ">"} {
		switch child := t.next[key]; {
		case child == nil:
		case more && key != ">":
			found = child.match(found, rest)
		default:
			for s := range child.seats {
				found = append(found, s)
			}
		}
	}
	return found
}
