package server

import (
	"github.com/wasmark/wasmark/host/internal/control/status"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/run/tables"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// This file copies the host's internal status into the types of package api, one field at a time.

func summaryOf(r *status.Report) api.Pipeline {
	d, p, s := r.Definition, r.Pipeline, &r.Status
	b := api.Pipeline{
		Name: d.Name, Description: p.Description, Owner: p.Owner, Labels: p.Labels, Plugin: p.Plugin.Ref, Digest: d.Plugin,
		Revision: d.Revision, Generation: d.Generation, Applied: d.Applied, ShardCount: d.Shards,
		State: api.State(s.Phase), Settled: r.Settled, Host: s.Host, Since: s.Since, Cause: s.Cause, Remedy: s.Remedy,
		RunningRevision: s.Revision, SwapError: s.SwapError, OpenWindows: s.OpenWindows,
	}
	if r.Resharding != nil {
		b.ReshardingTo = r.Resharding.To
	}
	for _, source := range p.Sources {
		if source.Pipeline != "" {
			b.Upstreams = append(b.Upstreams, source.Pipeline)
		}
	}
	if s.Time != nil || s.Counts.Records > 0 {
		b.Counts = new(countsOf(&s.Counts))
	}
	if s.Time != nil {
		b.FailedWindows = s.Time.FailedCount
	}
	b.Watermark = r.Watermark()
	if !b.Watermark.IsZero() {
		b.Behind = r.Now.Sub(b.Watermark)
	}
	if judged, missed := r.Freshness(); missed {
		b.SLA = api.SLAMissed
	} else if judged {
		b.SLA = api.SLAMet
	}
	return b
}

func statusOf(r *status.Report, explanation []api.Sentence) *api.Status {
	s := &r.Status
	out := &api.Status{
		Pipeline: summaryOf(r), Explanation: explanation, Computes: r.Definition.Summary,
		Time: eventTimeOf(s.Time), Sources: convertAll(r.Sources, backlogOf), StateBytes: s.StateBytes,
		StateMemoryBytes: s.StateInMemory, StateDiskBytes: s.StateOnDisk, Tables: convertAll(s.Tables, tableOf),
		Late: convertAll(s.Late, sampleOf), Rejected: convertAll(s.Rejected, sampleOf), Redrive: redriveOf(&s.Redrive),
	}
	for i, shard := range r.Shards {
		s := &shard.Status
		out.Shards = append(out.Shards, api.Shard{
			Shard: i, State: api.State(s.Phase), Host: s.Host, Cause: s.Cause, Counts: countsOf(&s.Counts), Time: eventTimeOf(s.Time),
		})
	}
	return out
}

// convertAll keeps a nil slice nil and an empty slice empty, because their JSON differs.
func convertAll[In, Out any](in []In, convert func(*In) Out) []Out {
	if in == nil {
		return nil
	}
	out := make([]Out, len(in))
	for i := range in {
		out[i] = convert(&in[i])
	}
	return out
}

func eventTimeOf(x *engine.Explanation) *api.EventTime {
	if x == nil {
		return nil
	}
	t := &api.EventTime{
		Watermark: x.Watermark, Finished: x.Finished, Clock: x.Clock, HeldSince: x.HeldSince, NextMessage: x.NextMessage,
		PartitionCount: x.PartitionCount, IdleCount: x.IdleCount, OpenWindows: x.OpenWindows, FailedCount: x.FailedCount,
		Partitions: convertAll(x.Partitions, partitionOf), Keys: convertAll(x.Keys, keyOf), KeyCount: x.KeyCount,
		Windows: convertAll(x.Windows, openWindowOf), Failed: convertAll(x.Failed, failedWindowOf),
	}
	if x.Largest != nil {
		t.Largest = new(api.LargestAccumulator(*x.Largest))
	}
	if x.HeldBy != nil {
		t.HeldBy = new(partitionOf(x.HeldBy))
	}
	if x.Next != nil {
		t.Next = &api.DueWindow{Start: x.Next.Start, End: x.Next.End, Needs: x.Next.Needs}
	}
	return t
}

func countsOf(c *engine.Counts) api.Counts {
	return api.Counts{
		Records: c.Records, Aggregated: c.Aggregated, Skipped: c.Skipped, Late: c.Late, Rejected: c.Rejected, Events: c.Events,
		LateEvents: c.LateEvents, PartlyLateEvents: c.PartlyLateEvents, Results: c.Results, RejectedWindows: c.RejectedWindows,
		Stragglers: c.Stragglers, Redriven: c.Redriven, Duplicates: c.Duplicates,
	}
}

func partitionOf(p *engine.Partition) api.Partition {
	return api.Partition{
		Source: p.Source, Upstream: p.Upstream, Name: p.Name, Shard: p.Shard, State: p.State, Listed: p.Listed,
		Watermark: p.Watermark, Lag: p.Lag, LastArrival: p.LastArrival,
	}
}

func keyOf(k *engine.KeyWatermark) api.KeyWatermark {
	return api.KeyWatermark{Key: k.Key, Watermark: k.Watermark}
}

func tableOf(t *tables.Size) api.Table {
	return api.Table{Name: t.Name, Rows: t.Rows, Bytes: t.Bytes, Missed: t.Missed}
}

func openWindowOf(w *engine.OpenWindow) api.OpenWindow {
	return api.OpenWindow{Start: w.Start, End: w.End}
}

func failedWindowOf(w *engine.FailedWindow) api.FailedWindow {
	return api.FailedWindow{Key: w.Key, Start: w.Start, End: w.End, Reason: w.Reason}
}

func backlogOf(b *status.Backlog) api.Backlog {
	return api.Backlog{Source: b.Source, Stream: b.Stream, Position: b.Position, Last: b.Last, Unread: b.Unread}
}

func sampleOf(s *runner.Sample) api.Sample {
	return api.Sample{
		Reason: s.Reason, Source: s.Source, Position: s.Position, Subject: s.Subject, Payload: s.Payload, Key: s.Key, Start: s.Start,
		End: s.End,
	}
}

func redriveOf(r *runner.Redrive) api.Redrive {
	return api.Redrive{
		Through: r.Through, Records: r.Records, Aggregated: r.Aggregated, Skipped: r.Skipped, Late: r.Late, Rejected: r.Rejected,
	}
}
