package table

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"sort"
	"sync"
	"unicode/utf8"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// History is the changes to a bucket that some record may still need. The zero value is empty, and it is safe for concurrent use.
type History struct {
	mu    sync.RWMutex
	rows  map[string][]version // oldest first
	times []changeTime         // of the changes since the last Forget
	bytes int64

	forgotten uint64 // times lacks the changes up to this sequence
}

// Change is one write to a bucket.
type Change struct {
	Key     string
	Seq     uint64
	Time    int64
	Value   []byte
	Removes bool
	TTL     int64 // after which it expires, or 0 if the bucket's limit decides
}

type changeTime struct {
	seq  uint64
	time int64
}

type version struct {
	Row
	changeTime
	ttl int64
}

// changeOverhead is the memory that a change takes beside its key and its row.
const changeOverhead = 128

func (v *version) bytes(key string) int64 {
	return int64(changeOverhead + len(key) + len(v.JSON) + len(v.Fault))
}

func (v *version) hasExpired(at, maxAge int64) bool {
	age := cmp.Or(v.ttl, maxAge)
	return age > 0 && at-v.time >= age
}

// Add adds a change, which must follow those before it in sequence.
func (h *History) Add(c Change) {
	v := version{changeTime: changeTime{c.Seq, c.Time}, ttl: c.TTL}
	switch {
	case c.Removes:
	case len(c.Value) > limit.RowBytes:
		v.Fault = fmt.Sprintf("has %d bytes, and the limit is %s", len(c.Value), humanize.Bytes(limit.RowBytes))
	case !json.Valid(c.Value) || !utf8.Valid(c.Value):
		v.Fault = "is not JSON"
	default:
		v.JSON = string(c.Value)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.rows == nil {
		h.rows = map[string][]version{}
	}
	h.rows[c.Key], h.times = append(h.rows[c.Key], v), append(h.times, v.changeTime)
	h.bytes += v.bytes(c.Key)
}

// Size returns the number of keys, and estimates the memory that their changes take.
func (h *History) Size() (keys int, bytes int64) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return len(h.rows), h.bytes
}

// TimeAfter returns the time of the first change after a sequence. That is math.MaxInt64 if there is none, and math.MinInt64 if it
// has been forgotten.
func (h *History) TimeAfter(seq uint64) int64 {
	h.mu.RLock()
	defer h.mu.RUnlock()
	i := sort.Search(len(h.times), func(i int) bool { return h.times[i].seq > seq })
	switch {
	case seq < h.forgotten:
		return math.MinInt64
	case i == len(h.times):
		return math.MaxInt64
	}
	return h.times[i].time
}

// View is a bucket as some records see it.
type View struct {
	*History
	Seq    uint64 // the changes after this one do not count
	From   int64  // a record that arrives earlier sees the bucket as it was at this time
	MaxAge int64  // after which a row expires, or 0
}

// Row is as for a [Table].
func (v *View) Row(key []byte, arrival int64) Row {
	at := max(arrival, v.From)
	v.mu.RLock()
	defer v.mu.RUnlock()
	versions := v.rows[string(key)]
	n := len(versions)
	if n > 0 && (versions[n-1].time > at || versions[n-1].seq > v.Seq) {
		n = sort.Search(n, func(i int) bool { return versions[i].time > at || versions[i].seq > v.Seq })
	}
	if n == 0 || versions[n-1].hasExpired(at, v.MaxAge) {
		return Row{}
	}
	return versions[n-1].Row
}

// Obsolete returns what no record needs that arrives at a time or later. For each key, that is its changes before a sequence.
func (h *History) Obsolete(at, maxAge int64) map[string]uint64 {
	h.mu.RLock()
	defer h.mu.RUnlock()
	obsolete := map[string]uint64{}
	for key, versions := range h.rows {
		n := sort.Search(len(versions), func(i int) bool { return versions[i].time > at })
		switch {
		case n == 0:
		case versions[n-1].Row == Row{} || versions[n-1].hasExpired(at, maxAge):
			obsolete[key] = versions[n-1].seq + 1
		case n > 1:
			obsolete[key] = versions[n-1].seq
		}
	}
	return obsolete
}

// Forget drops the changes to a key before a sequence.
func (h *History) Forget(key string, before uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	versions := h.rows[key]
	for len(versions) > 0 && versions[0].seq < before {
		h.bytes -= versions[0].bytes(key)
		versions = versions[1:]
	}
	h.rows[key] = slices.Clone(versions)
	if len(versions) == 0 {
		delete(h.rows, key)
	}
}

// ForgetTimes drops what TimeAfter knows of the changes up to a time.
func (h *History) ForgetTimes(at int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if n := sort.Search(len(h.times), func(i int) bool { return h.times[i].time > at }); n > 0 {
		h.forgotten, h.times = h.times[n-1].seq, slices.Clone(h.times[n:])
	}
}
