package spec

import (
	"regexp"
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/yamlnode"
)

// Table is a table in which the plugin can look up rows. It is a key-value bucket or a file.
type Table struct {
	Name   string
	Bucket string
	File   string // counted from the pipeline file's folder
	Key    string // the file's column or field that has each row's key; with a bucket, that of a file which stands in for it
	// Digest identifies the rows of a file. A host sets it when it stores them, so that other rows make another spec.
	Digest string
}

// BucketStream returns the stream in which NATS keeps a bucket.
func BucketStream(bucket string) string { return "KV_" + bucket }

// Table returns the table with a name, or nil.
func (p *Pipeline) Table(name string) *Table {
	if i := slices.IndexFunc(p.Tables, func(t Table) bool { return t.Name == name }); i >= 0 {
		return &p.Tables[i]
	}
	return nil
}

// Buckets returns the buckets of the pipeline's tables, each once.
func (p *Pipeline) Buckets() (buckets []string) {
	for _, t := range p.Tables {
		if t.Bucket != "" && !slices.Contains(buckets, t.Bucket) {
			buckets = append(buckets, t.Bucket)
		}
	}
	return buckets
}

// bucketPattern is the rule of NATS.
var bucketPattern = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func readBucket(s section) string {
	bucket := s.text("bucket")
	if bucket != "" && (!bucketPattern.MatchString(bucket) || len(bucket) > limit.NameBytes) {
		s.fail("bucket", "%s cannot name a bucket; use up to %d of A-Z, a-z, 0-9, - and _", quote(bucket), limit.NameBytes)
	}
	return bucket
}

var digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

func readTables(top section) (tables []Table) {
	n := top.node.Child("tables")
	if n == nil || n.Kind == yamlnode.Null {
		return nil
	}
	if n.Kind != yamlnode.List {
		top.fail("tables", `expected a list, not %s; start each table with a dash, as in "- {name: sectors, bucket: SECTORS}"`, n.Describe())
	}
	if len(n.Items) > limit.PipelineTables {
		top.fail("tables", "lists %d tables, and the limit is %d", len(n.Items), limit.PipelineTables)
	}
	for _, item := range n.Items {
		s := section{report: top.report, faulty: map[string]bool{}}.open("tables", item)
		t := readTable(s)
		if slices.ContainsFunc(tables, func(other Table) bool { return other.Name == t.Name }) {
			s.fail("name", "%s names two tables; give each its own", t.Name)
		}
		tables = append(tables, t)
	}
	return tables
}

func readTable(s section) Table {
	s.require("name", "sectors")
	t := Table{Name: readName(s, "name", "table"), Bucket: readBucket(s), File: s.text("file"), Key: s.text("key")}
	t.Digest = s.text("digest")
	switch {
	case s.has("file") && s.has("bucket"):
		s.fail("file", "a table is a bucket or a file, not both; to use a file for a bucket in replay, pass --table %s=FILE", t.Name)
	case s.has("file"):
		s.require("key", "symbol")
	case s.valid("file"):
		s.require("bucket", "SECTORS")
	}
	if s.has("digest") && (!s.has("file") || !digestPattern.MatchString(t.Digest)) {
		s.fail("digest", "is set by the host when it stores a file; remove it")
	}
	return t
}

func (p *Pipeline) tablesNode() *yamlnode.Node {
	list := &yamlnode.Node{Kind: yamlnode.List}
	for _, t := range p.Tables {
		item := newMap().str("name", t.Name).str("bucket", t.Bucket).str("file", t.File).str("key", t.Key).str("digest", t.Digest)
		list.Items = append(list.Items, item.Node)
	}
	return list
}
