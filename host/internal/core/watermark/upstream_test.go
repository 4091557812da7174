package watermark

import "testing"

func TestAnUpstreamsWatermarkIsTheLeastOfItsShards(t *testing.T) {
	config := Config{Upstream: []bool{true}}
	tracker := New(config)
	for i, step := range []struct {
		shard     int
		watermark int64
		want      int64
		holder    string
	}{
		{2, 30, None, "0"},
		{0, 10, None, "1"},
		{1, 20, 10, "0"},
		{0, 5, 10, "0"},
		{0, End, 20, "1"},
		{0, 15, 20, "1"},
		{1, 40, 30, "2"},
		{2, End, 40, "1"},
		{1, End, End, ""},
		{1, 50, End, ""},
	} {
		tracker.InheritShard(0, step.shard, 3, step.watermark)
		if lines, _, _ := tracker.Report(1); tracker.W != step.want || lines[0].Name != step.holder {
			t.Fatalf("after step %d, shard %q holds W at %d; want %q at %d", i, lines[0].Name, tracker.W, step.holder, step.want)
		}
		var err error
		tracker, err = Load(config, tracker.Save())
		if err != nil {
			t.Fatalf("after step %d: %v", i, err)
		}
	}
}

func TestMaxWaitStartsWithoutInputOnlyAtTheTimeGiven(t *testing.T) {
	for _, c := range []struct{ maxWait, startBy, due, want int64 }{
		{10, 100, 100, 90},
		{10, 0, End, None},
		{0, 100, End, None},
	} {
		tracker := New(Config{Upstream: []bool{false}, MaxWait: c.maxWait, StartBy: c.startBy, Silence: 5})
		tracker.Advance(99)
		due, before := tracker.Due(End), tracker.W
		tracker.Advance(100)
		if due != c.due || before != None || tracker.W != c.want {
			t.Errorf("%+v: due at %d, and W goes from %d to %d", c, due, before, tracker.W)
		}
	}
}

func TestADownstreamFollowsAChangeInTheNumberOfShards(t *testing.T) {
	config := Config{Upstream: []bool{true}}
	tracker := New(config)
	for i, step := range []struct {
		resharding      uint64
		shard, shards   int
		watermark, want int64
	}{
		{0, 0, 1, 10, 10},
		{1, 1, 2, 30, 10},
		{1, 0, 2, 20, 20},
		{1, 1, 2, End, 20},
		{3, 0, 2, 50, 20}, // shard 1 has not ended in this resharding
		{3, 1, 2, 40, 40},
		{4, 0, 3, 60, 40},
		{4, 1, 3, 60, 40},
		{4, 2, 3, 35, 40},
		{5, 0, 1, 45, 45},
	} {
		tracker.Reshard(0, step.resharding)
		tracker.InheritShard(0, step.shard, step.shards, step.watermark)
		if tracker.W != step.want {
			t.Fatalf("after step %d, W is %d; want %d", i, tracker.W, step.want)
		}
		var err error
		tracker, err = Load(config, tracker.Save())
		if err != nil {
			t.Fatalf("after step %d: %v", i, err)
		}
	}
}
