package doctor

import (
	"context"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/run/tables"
)

// checkBucket checks a bucket that a pipeline looks up rows in, and the stream that the hosts keep its history in.
func (e *examiner) checkBucket(ctx context.Context, pipeline, bucket string) {
	origin, history := spec.BucketStream(bucket), tables.HistoryStream(e.Prefix, bucket)
	e.requireGet(Problem, origin, "find the changes to bucket "+bucket)
	e.requireGet(Problem, history, "read the history of bucket "+bucket)
	e.requireConsume(Problem, history, "read the history of bucket "+bucket)
	e.requireAPI(Problem, "STREAM.CREATE."+history, "keep the history of bucket "+bucket)
	e.requireAPI(Problem, "STREAM.DELETE."+history, "start the history of bucket "+bucket+" anew")
	e.requireAPI(Warning, "STREAM.PURGE."+history, "remove old rows from the history of bucket "+bucket)
	if e.lookUp(ctx, origin).missing {
		e.report(Problem, origin, "create it: nats kv add "+bucket, "bucket %s does not exist, so %s would wait for it", bucket, pipeline)
	}
	if found := e.lookUp(ctx, history); found.Details != nil && !found.Ours {
		e.report(Problem, history, "rename that stream, or give the hosts another --prefix",
			"the hosts need the name %s for the history of bucket %s, and another stream has it", history, bucket)
	}
}

// checkSinkBucket requires the permissions for a pipeline's sink.bucket, if it has one.
func (e *examiner) checkSinkBucket(bucket string) {
	if bucket == "" {
		return
	}
	stream := spec.BucketStream(bucket)
	e.requireGet(Problem, stream, "compare results with those in bucket "+bucket)
	e.requirePublish(e.inspector.PublishSubject(output.BucketFilter(bucket)), "write to bucket "+bucket)
	e.requireAPI(Warning, "STREAM.CREATE."+stream, "create bucket "+bucket+" if it is missing")
}
