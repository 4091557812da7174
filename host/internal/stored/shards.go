package stored

import (
	"strconv"
	"strings"
)

// shardSeparator cannot occur in a pipeline's name, and keeps a key within one subject token.
const shardSeparator = "/"

// Key names the unit that runs with a state, a marker and checkpoints of its own. That is a pipeline, as in orders, or one
// of its shards, as in orders/3.
func (d *Definition) Key() string {
	if d.Shard == nil {
		return d.Name
	}
	return shardKey(d.Name, *d.Shard)
}

func shardKey(name string, shard int) string { return name + shardSeparator + strconv.Itoa(shard) }

// Keys returns the key of each shard in order, or the pipeline's own if it has none.
func (d *Definition) Keys() []string {
	keys := make([]string, max(d.Shards, 1))
	keys[0] = d.Name
	for shard := range d.Shards {
		keys[shard] = shardKey(d.Name, shard)
	}
	return keys
}

// SplitKey returns the pipeline that a key belongs to, and its shard or nil.
func SplitKey(key string) (name string, shard *int) {
	name, number, _ := strings.Cut(key, shardSeparator)
	if n, err := strconv.Atoi(number); err == nil && shardKey(name, n) == key {
		return name, &n
	}
	return key, nil
}

// For returns the definition as it applies to one of its pipeline's keys. If the key is left over from a generation with
// another number of shards, the result is marked as deleted.
func (d *Definition) For(key string) *Definition {
	_, shard := SplitKey(key)
	if shard == nil && d.Shards == 0 {
		return d
	}
	own := *d
	own.Shard, own.Deleted = shard, d.Deleted || shard == nil || *shard >= d.Shards
	return &own
}
