package stored

import (
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// These cannot occur in a pipeline's name, and keep a key within one subject token.
const shardSeparator, reshardingSeparator = "/", "~"

// Key names the unit that runs with a state, a marker and checkpoints of its own. That is a pipeline, as in orders, or one
// of its shards, as in orders/3. Each resharding makes new units, whose keys end in its number, as in orders/3~1.
func (d *Definition) Key() string { return unitKey(d.Name, d.Shard, d.Reshardings) }

func unitKey(name string, shard *int, resharding uint64) string {
	key := name
	if shard != nil {
		key += shardSeparator + strconv.Itoa(*shard)
	}
	if resharding > 0 {
		key += reshardingSeparator + strconv.FormatUint(resharding, 10)
	}
	return key
}

func unitKeys(name string, shards int, resharding uint64) []string {
	keys := make([]string, max(shards, 1))
	keys[0] = unitKey(name, nil, resharding)
	for shard := range shards {
		keys[shard] = unitKey(name, &shard, resharding)
	}
	return keys
}

// Keys returns the key of each shard in order, or the pipeline's own if it has none.
func (d *Definition) Keys() []string { return unitKeys(d.Name, d.Shards, d.Reshardings) }

// FormerKeys returns what [Definition.Keys] returned before the last resharding, or nil if there has been none.
func (d *Definition) FormerKeys() []string {
	if d.Reshardings == 0 {
		return nil
	}
	return unitKeys(d.Name, d.FormerShards, d.Reshardings-1)
}

// AllKeys returns the keys that can have state which is still needed: the present ones and the former ones.
func (d *Definition) AllKeys() []string { return append(d.Keys(), d.FormerKeys()...) }

// SplitKey returns the pipeline that a key belongs to, and its shard or nil.
func SplitKey(key string) (name string, shard *int) {
	name, shard, _ = parseKey(key)
	return name, shard
}

func parseKey(key string) (name string, shard *int, resharding uint64) {
	rest, count, _ := strings.Cut(key, reshardingSeparator)
	name, number, _ := strings.Cut(rest, shardSeparator)
	if n, err := strconv.Atoi(number); err == nil {
		shard = &n
	}
	resharding, _ = strconv.ParseUint(count, 10, 64)
	if unitKey(name, shard, resharding) != key {
		return key, nil, 0
	}
	return name, shard, resharding
}

// For returns the definition as it applies to one of its pipeline's keys. For a former key, Shards and Reshardings are what
// they were before, and Successors is set. If the key is neither a present nor a former one, the result is marked as deleted.
func (d *Definition) For(key string) *Definition {
	_, shard, resharding := parseKey(key)
	if shard == nil && d.Shards == 0 && resharding == d.Reshardings {
		return d
	}
	own := *d
	own.Shard, own.Reshardings = shard, resharding
	if resharding+1 == d.Reshardings {
		own.Shards, own.Successors = d.FormerShards, d.Keys()
	} else if resharding != d.Reshardings {
		own.Deleted = true
	}
	if shard == nil && own.Shards > 0 || shard != nil && *shard >= own.Shards {
		own.Deleted = true
	}
	return &own
}

// ShardNumber returns Shard, or 0 for a pipeline without shards.
func (d *Definition) ShardNumber() int {
	if d.Shard == nil {
		return 0
	}
	return *d.Shard
}

// Groups returns the key groups that the unit owns. p may be any spec of the definition's generation.
func (d *Definition) Groups(p *spec.Pipeline) spec.GroupRange {
	return p.GroupsOf(d.ShardNumber(), d.Shards)
}
