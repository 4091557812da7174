package checkpoint

// Sizes decide how keyed state is divided for storing. None of them changes a result. The first four are bytes of entries.
type Sizes struct {
	Slice   int // is taken from the engine at once
	Tail    int // may stay in a manifest
	Block   int // is compressed together, and can be read alone
	Segment int // is gathered before it is uploaded. A segment may hold up to twice as much
	// SmallSegments is how many segments a checkpoint may name beyond those that its bytes would fill.
	SmallSegments int
}

var defaultSizes = Sizes{
	Slice:         256 << 10, // a few milliseconds of the engine's time
	Tail:          256 << 10, // every checkpoint writes it again
	Block:         1 << 20,
	Segment:       8 << 20,
	SmallSegments: 500, // each makes every manifest longer, and costs a restore a request
}
