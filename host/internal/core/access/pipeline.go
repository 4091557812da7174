package access

import (
	"errors"
	"fmt"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// CheckPipeline refuses a pipeline whose labels, streams, subjects or buckets are outside the token's scope. It does not check
// the plugin, nor the pipelines that f reads.
func (t *Token) CheckPipeline(f *spec.File) (faults error) {
	if t.Scope == nil {
		return nil
	}
	check := func(allowed bool, pointer, format string, args ...any) {
		if !allowed {
			faults = errors.Join(faults, f.Errorf(pointer, "%w", t.Deny(format, args...)))
		}
	}
	check(t.Sees(f.Labels), "/labels", "a pipeline without the labels %s", t.Scope.Selector)
	for i, source := range f.Sources {
		if source.Stream == "" {
			continue
		}
		at := fmt.Sprint("/sources/", i)
		check(t.HasStream(source.Stream), at+"/stream", "stream %s", source.Stream)
		check(len(source.Subjects) > 0 || t.HasSubjects(">"), at, "a source without `subjects`, which reads them all,")
		for _, filter := range source.Subjects {
			check(t.HasSubjects(filter), at+"/subjects", "subject %s", filter)
		}
	}
	for i, table := range f.Tables {
		check(table.Bucket == "" || t.HasBucket(table.Bucket), fmt.Sprintf("/tables/%d/bucket", i), "bucket %s", table.Bucket)
	}
	check(t.HasStream(f.Sink.Stream), "/sink/stream", "stream %s", f.Sink.Stream)
	check(t.HasSubjects(strings.ReplaceAll(f.Sink.Subject, "{key}", "*")), "/sink/subject", "subject %s", f.Sink.Subject)
	check(f.Sink.Bucket == "" || t.HasBucket(f.Sink.Bucket), "/sink/bucket", "bucket %s", f.Sink.Bucket)
	check(f.Late.Subject == "" || t.HasSubjects(f.Late.Subject), "/late/subject", "subject %s", f.Late.Subject)
	check(f.Rejected.Subject == "" || t.HasSubjects(f.Rejected.Subject), "/rejected/subject", "subject %s", f.Rejected.Subject)
	return faults
}
