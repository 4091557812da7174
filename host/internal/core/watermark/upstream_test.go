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
