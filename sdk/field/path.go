package field

import (
	"strconv"
	"strings"
)

// pathPart is one step of a path: a member's name, or the index of an element.
type pathPart struct {
	name      string
	element   int
	isElement bool
}

// readingsOf returns the ways to read a path, the preferred one first: as one name, as names between dots, and with
// backticks and brackets as marks.
func readingsOf(path string) [][]pathPart {
	var dotted []pathPart
	for name := range strings.SplitSeq(path, ".") {
		dotted = append(dotted, pathPart{name: name})
	}
	readings := [][]pathPart{{{name: path}}, dotted}
	if marked, ok := parsePath(path); ok {
		readings = append(readings, marked)
	}
	return readings
}

func parsePath(path string) (parts []pathPart, ok bool) {
	for {
		var name string
		name, path, ok = cutName(path)
		if !ok {
			return nil, false
		}
		parts = append(parts, pathPart{name: name})
		for strings.HasPrefix(path, "[") {
			digits, rest, closed := strings.Cut(path[1:], "]")
			element, err := strconv.ParseUint(digits, 10, 31)
			if !closed || err != nil {
				return nil, false
			}
			parts, path = append(parts, pathPart{element: int(element), isElement: true}), rest
		}
		if path == "" {
			return parts, true
		}
		path, ok = strings.CutPrefix(path, ".")
		if !ok {
			return nil, false
		}
	}
}

// cutName takes the first name off a path. Between backticks, two backticks stand for one.
func cutName(path string) (name, rest string, ok bool) {
	if !strings.HasPrefix(path, "`") {
		end := strings.IndexAny(path+".", ".[")
		return path[:end], path[end:], true
	}
	for rest = path; ; name += "`" {
		var piece string
		piece, rest, ok = strings.Cut(rest[1:], "`")
		name += piece
		if !strings.HasPrefix(rest, "`") {
			return name, rest, ok
		}
	}
}
