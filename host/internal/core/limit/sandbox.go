package limit

// What a module may declare. The compiler allocates from these counts before it
// checks them. Each is several times what a large Go program needs.
const (
	// ModuleEntries bounds a module's functions, and likewise its data segments
	// and element segments. Go's linker writes up to 100,000 data segments.
	ModuleEntries = 200_000

	// ModuleDeclarations bounds its types, imports, exports and globals, each.
	// The compiler spends time on every type and global for every function.
	ModuleDeclarations = 2_000

	// FunctionValues bounds the parameters of a function or block, and its results.
	FunctionValues = 128

	// FunctionLocals bounds a function's locals, which a few bytes can declare.
	FunctionLocals = 10_000

	// FunctionBytes bounds a function, which is compiled in one piece.
	FunctionBytes = 2 << 20

	// FunctionNesting bounds nested blocks. Go opens one for each jump target.
	FunctionNesting = 20_000

	// FunctionWork bounds a function's branches times its locals plus its calls
	// times the globals. The compiler's memory grows with these products.
	FunctionWork = 1 << 24

	// ModuleWork bounds the sum of that over a module, and so the compile time.
	ModuleWork = 1 << 29

	// Tables bounds a module's tables.
	Tables = 16

	// TableEntries bounds the entries of all tables together, and those of all
	// element segments. They live on the host's heap, outside the memory limit.
	TableEntries = 1 << 18
)

// What a running plugin may use.
const (
	// DefaultGuestMemory is an instance's memory unless the pipeline sets another.
	DefaultGuestMemory = 64 << 20

	// GuestMemory bounds that setting, so that a pointer is positive as an i32.
	GuestMemory = 2 << 30

	// SharedConfigs bounds the total size of the configs of the pipelines that share an instance, to its memory
	// divided by this number. With the default memory, that is about 800 small configs.
	SharedConfigs = 256

	// Holders bounds the instances of one host that hold accumulators. A pipeline has at most one, and each takes
	// several MiB. Further pipelines give the same results without one, but more slowly.
	Holders = 32

	// ItemFuel is what one item may burn, besides FuelPerByte of its size. It
	// ends an endless loop within about a second.
	ItemFuel = 1 << 30

	// StartFuel is what an instance may burn while it starts, building its tables.
	StartFuel = 1 << 32

	// FuelPerByte leaves room for a parser that works by reflection.
	FuelPerByte = 1 << 14

	// CallBytes bounds the items that enter a guest together, so that they, and
	// the garbage made from them, fit a small memory. A larger item goes alone.
	CallBytes = 1 << 20

	// ReplyBytes bounds by how much the replies to a request may outgrow it. The
	// host holds them all at once.
	ReplyBytes = 512 << 20

	// PluginNotes bounds the warnings about a config, and the sentences on a migration,
	// that are shown. More would fill the screen.
	PluginNotes = 20

	// PluginFields bounds the fields that a plugin lists. Each cell of a CSV header is compared with them all.
	PluginFields = 10_000

	// PluginFieldBytes bounds the size of that list, which the host keeps for each open plugin.
	PluginFieldBytes = 1 << 20

	// Crashes is how many items in a row may crash a plugin before it counts as
	// broken. Each costs new instances, and would be a rejected record.
	Crashes = 64

	// LogLines is how many lines a plugin may log at once: enough for a stack trace.
	LogLines = 100

	// LogLinesPerSecond is how many it may log after that.
	LogLinesPerSecond = 10
)
