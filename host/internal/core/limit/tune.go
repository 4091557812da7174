package limit

const (
	// TuneBytes bounds the records that tune studies. It holds them in memory,
	// with their events, so that it can run many engines over them.
	TuneBytes = 256 << 20

	// TuneLags bounds the lags that can be asked for. Each is a run over the whole sample.
	TuneLags = 50
)
