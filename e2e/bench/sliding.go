package main

// measureSliding sets sliding windows against our own tumbling ones. Flink's
// DataStream API updates all 60 windows for each event, so it is no fair baseline.
func measureSliding(b *bench) {
	speed, _ := b.replay(b.input(sliding))
	baseline, _ := b.replay(b.input(tumbling))
	b.add("`replay`, sliding 60 s every 1 s", speed, "`replay`, tumbling", baseline)
}
