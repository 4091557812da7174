package spec

import (
	"slices"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

const shardToken = "{shard}"

// SubjectsOf returns the subjects that one shard reads. Without shards, that is all of them.
func (s *Source) SubjectsOf(shard int) []string {
	if s.Sharded == nil {
		return s.Subjects
	}
	return withShard(s.Sharded, strconv.Itoa(shard))
}

func withShard(subjects []string, token string) []string {
	filled := make([]string, len(subjects))
	for i, subject := range subjects {
		filled[i] = strings.Replace(subject, shardToken, token, 1)
	}
	return filled
}

func readShards(top section) int {
	if n := top.integer("shards", 1, limit.Shards); n > 1 {
		return n
	}
	return 0
}

// split checks that each record of the source goes to exactly one shard, and fills in Sharded.
func (s *Source) split(in section, shards int) {
	const example = `"orders.` + shardToken + `.>"`
	switch {
	case shards > 0 && s.Pipeline != "":
		in.fail("pipeline", "a pipeline's results are not split by key, so one with shards cannot read them; remove shards")
	case shards > 0 && len(s.Subjects) == 0 && in.valid("stream"):
		in.fail("subjects", "missing, so each of the %d shards would read the whole stream; add one with the token %s, as in [%s]",
			shards, shardToken, example)
	}
	for _, subject := range s.Subjects {
		switch count := strings.Count(subject, shardToken); {
		case shards == 0 && count > 0:
			in.fail("subjects", `%s holds %s, but the pipeline is not split; add "shards: N" with N from 2 up, or write * to read all`,
				quote(subject), shardToken)
		case shards > 0 && count == 0:
			in.fail("subjects", "%s has no token %s, so each of the %d shards would read all of it; "+
				"put one where the stream's partition() transform writes its number, as in %s",
				quote(subject), shardToken, shards, example)
		case count > 1 || count == 1 && !slices.Contains(strings.Split(subject, "."), shardToken):
			in.fail("subjects", "%s may hold %s only once, as a whole token: %s", quote(subject), shardToken, example)
		}
	}
	if shards > 0 {
		s.Sharded, s.Subjects = s.Subjects, withShard(s.Subjects, "*")
	}
}
