package replay

import (
	"math"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/tools/records"
	"github.com/wasmark/wasmark/sdk/field"
)

// metadataSetter gives a record from a file the metadata that it would have in a stream: its source, its arrival time
// and, if it is another pipeline's result, its event time.
type metadataSetter struct {
	source       []byte
	json         field.Reader
	arrival, end *field.Value // nil if not wanted
}

func newMetadataSetter(p *spec.Pipeline, arrival string) *metadataSetter {
	s := &metadataSetter{}
	if arrival != "" {
		s.arrival = s.json.Field(arrival)
	}
	if len(p.Sources) > 0 {
		s.source = []byte(p.Sources[0].Name())
		if p.Sources[0].Pipeline != "" {
			s.end = s.json.Field("end")
		}
	}
	return s
}

// paths returns the names of the fields that set reads.
func (s *metadataSetter) paths() (paths []string) {
	for _, v := range []*field.Value{s.arrival, s.end} {
		if v != nil {
			paths = append(paths, v.Name())
		}
	}
	return paths
}

func (s *metadataSetter) set(r *records.Record) {
	r.Source = s.source
	if s.arrival == nil && s.end == nil {
		return
	}
	r.HasTime = false
	r.HasArrival = r.HasArrival && s.arrival == nil
	if r.Fault != "" {
		return
	}
	err := s.json.Read(r.Payload)
	if err != nil {
		r.Fault = err.Error()
		return
	}
	if s.arrival != nil {
		r.Arrival, err = s.arrival.Time(nil)
		if err != nil {
			r.Fault = "no arrival time: " + err.Error()
			return
		}
		r.HasArrival = true
	}
	if s.end != nil {
		end, err := s.end.Time(nil)
		if err != nil {
			r.Fault = "not a result of " + string(s.source) + ": " + err.Error()
			return
		}
		r.HasTime, r.Time = true, max(end, math.MinInt64+1)-1
	}
}
