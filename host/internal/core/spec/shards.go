package spec

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

const shardToken = "{shard}"

// DefaultKeyGroups is the number of key groups if the host assigns them. Stored specs leave it out, so it must never change.
const DefaultKeyGroups = 128

// SplitBySource reports whether a record's key group is the {shard} token of its subject. If not, it is a hash of the key.
func (p *Pipeline) SplitBySource() bool { return len(p.Sources) > 0 && p.Sources[0].Sharded != nil }

// Groups returns the number of key groups.
func (p *Pipeline) Groups() int {
	if p.SplitBySource() {
		return cmp.Or(p.KeyGroups, p.Shards)
	}
	return cmp.Or(p.KeyGroups, DefaultKeyGroups)
}

// GroupRange is the key groups from First up to, but not including, End.
type GroupRange struct{ First, End int }

// Has reports whether a key group is in the range.
func (r GroupRange) Has(group int) bool { return r.First <= group && group < r.End }

// Len returns the number of key groups in the range.
func (r GroupRange) Len() int { return max(r.End-r.First, 0) }

// Intersect returns the key groups that are in both ranges.
func (r GroupRange) Intersect(other GroupRange) GroupRange {
	return GroupRange{max(r.First, other.First), min(r.End, other.End)}
}

// GroupsOf returns the key groups that one of a number of shards owns. If that number is 0, it returns all of them.
// Checkpoints depend on this rule, so it must never change.
func (p *Pipeline) GroupsOf(shard, shards int) GroupRange {
	shards = max(shards, 1)
	return GroupRange{shard * p.Groups() / shards, (shard + 1) * p.Groups() / shards}
}

// SubjectsOf returns the subjects that the owner of some key groups reads. Unless the source splits them, that is all.
func (s *Source) SubjectsOf(groups GroupRange) []string {
	if s.Sharded == nil {
		return s.Subjects
	}
	var subjects []string
	for group := groups.First; group < groups.End; group++ {
		subjects = append(subjects, withShard(s.Sharded, strconv.Itoa(group))...)
	}
	return subjects
}

// GroupOf returns the key group that the {shard} token of a record's subject names, and reports whether it names one.
func (s *Source) GroupOf(subject []byte) (group int, ok bool) {
	for _, pattern := range s.Sharded {
		if group, ok := matchGroup(pattern, subject); ok {
			return group, true
		}
	}
	return 0, false
}

func matchGroup(pattern string, subject []byte) (group int, ok bool) {
	for want := range strings.SplitSeq(pattern, ".") {
		if len(subject) == 0 {
			return 0, false
		}
		end := slices.Index(subject, '.')
		if end < 0 {
			end = len(subject)
		}
		switch token := subject[:end]; want {
		case ">":
			return group, ok
		case shardToken:
			n, err := strconv.ParseUint(string(token), 10, 16)
			group, ok = int(n), err == nil
		case "*", string(token):
		default:
			return 0, false
		}
		subject = subject[min(end+1, len(subject)):]
	}
	return group, ok && len(subject) == 0
}

func withShard(subjects []string, token string) []string {
	filled := make([]string, len(subjects))
	for i, subject := range subjects {
		filled[i] = strings.Replace(subject, shardToken, token, 1)
	}
	return filled
}

func readShards(top section) (shards, keyGroups int) {
	shards, keyGroups = top.integer("shards", 1, limit.Shards), top.integer("key_groups", 1, limit.KeyGroups)
	if keyGroups > 0 && shards > keyGroups {
		top.fail("shards", "each shard needs a key group, and key_groups is %d; use at most that many shards", keyGroups)
	}
	if shards == 1 {
		shards = 0
	}
	return shards, keyGroups
}

// splitSources fills in Sharded if any subject holds the token, and checks that each record then has exactly one key group.
// Each source was read from the section with its index.
func (p *Pipeline) splitSources(sources []Source, in []section) {
	hasToken := func(subject string) bool { return strings.Contains(subject, shardToken) }
	if !slices.ContainsFunc(sources, func(s Source) bool { return slices.ContainsFunc(s.Subjects, hasToken) }) {
		return
	}
	for i := range sources {
		sources[i].split(in[i], p.Shards > 0 || p.KeyGroups > 0)
	}
}

func (s *Source) split(in section, hasGroups bool) {
	const (
		example = `"orders.` + shardToken + `.>"`
		remove  = "or remove it everywhere, and the host splits the keys"
	)
	switch {
	case !hasGroups:
	case s.Pipeline != "":
		in.fail("pipeline", "a pipeline's results have no token %s, but another source has; remove the token, and the host splits the keys",
			shardToken)
	case len(s.Subjects) == 0 && in.valid("stream"):
		in.fail("subjects", "missing, but another source has the token %s; add one with it, as in [%s], %s", shardToken, example, remove)
	}
	for _, subject := range s.Subjects {
		switch count := strings.Count(subject, shardToken); {
		case !hasGroups && count > 0:
			in.fail("subjects", `%s holds %s, but the pipeline is not split; add "shards: N" with N from 2 up, or "key_groups: N", `+
				"or write * to read all", quote(subject), shardToken)
		case hasGroups && count == 0:
			in.fail("subjects", "%s has no token %s, but another subject has; "+
				"put one where the stream's partition() transform writes its number, as in %s, %s",
				quote(subject), shardToken, example, remove)
		case count > 1 || count == 1 && !slices.Contains(strings.Split(subject, "."), shardToken):
			in.fail("subjects", "%s may hold %s only once, as a whole token: %s", quote(subject), shardToken, example)
		}
	}
	s.Sharded, s.Subjects = s.Subjects, withShard(s.Subjects, "*")
}
