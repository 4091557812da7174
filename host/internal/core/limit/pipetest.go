package limit

// TestBytes bounds what one pipeline test sends, and what it gives out. Both
// are held in memory, so that runs can be repeated and compared.
const TestBytes = 64 << 20
