package checkpoint

import "crypto/rand"

// All of a pipeline's objects share a prefix, so that one purge removes them. Below it, a manifest's name is one token, and
// the others have two:
//
//	checkpoint.KEY.RANDOM          a manifest
//	checkpoint.KEY.segment.RANDOM  a segment
//	checkpoint.KEY.reserve.pause   the reserve
func objectPrefix(pipeline string) string  { return "checkpoint." + pipeline }
func segmentPrefix(pipeline string) string { return objectPrefix(pipeline) + ".segment" }
func reserveName(pipeline string) string   { return objectPrefix(pipeline) + ".reserve.pause" }

func (h *StateHandle) prefix() string { return objectPrefix(h.pipeline) }

func newSegmentName(pipeline string) string { return segmentPrefix(pipeline) + "." + rand.Text() }
