// Package suggest finds the word that someone probably meant, for the fix in a message.
package suggest

import (
	"strconv"
	"strings"
)

// synonyms are what other tools call things here.
var synonyms = map[string]string{
	"mean": "avg", "average": "avg", "std": "stddev", "total": "sum", "minimum": "min", "maximum": "max",
	"timestamp": "time", "time_field": "time", "format": "time_format", "tz": "time_zone", "zone": "time_zone",
	"group_by": "key", "key_by": "key", "partition_by": "partition", "filter": "where",
	"aggs": "aggregates", "aggregations": "aggregates", "unnest": "each", "explode": "each", "null_values": "nulls",
	"ceiling": "ceil", "ifnull": "coalesce", "nvl": "coalesce", "lcase": "lower", "ucase": "upper", "substr": "substring",
	"length": "char_length", "len": "char_length", "character_length": "char_length", "split": "split_part", "split_index": "split_part",
	"first_value": "first", "last_value": "last", "arg_min": "min_by", "arg_max": "max_by", "argmin": "min_by", "argmax": "max_by",
	"stddev_samp": "stddev", "quantile": "percentile", "percentile_cont": "percentile", "percentile_approx": "approx_percentile",
	"approx_quantile": "approx_percentile", "approx_distinct": "approx_count_distinct", "uniq": "approx_count_distinct",
}

// Fix returns the fix for a word that is not among known.
func Fix(word string, known []string) string {
	if near := Nearest(word, known); near != "" {
		return "did you mean " + strconv.Quote(near) + "?"
	}
	return "use " + List(known, "or")
}

// Nearest returns the known word that word is a synonym or a misspelling of, or "".
func Nearest(word string, known []string) (best string) {
	word = strings.ToLower(strings.TrimSpace(word))
	least := min(len(word)/3, 2) + 1
	for _, k := range known {
		if synonyms[word] == k {
			return k
		}
		if d := distance(word, k); d < least {
			best, least = k, d
		}
	}
	return best
}

// distance counts the letters to add, drop, change or swap with a neighbour.
// A plugin links the standard library only, which lacks this.
func distance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			change := old[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, old[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}

// List joins words as a sentence does: a, b and c.
func List(words []string, conjunction string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " " + conjunction + " " + words[last]
}
