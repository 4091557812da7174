package limit

const (
	// DefaultCPUWeight and CPUWeight are the usual and the greatest weight of a
	// pipeline. They are those of Linux's cgroups, which operators know.
	DefaultCPUWeight = 100
	CPUWeight        = 10_000

	// MinCPUMax is the lowest cap, in cores. Under it, starting an instance
	// would cost a pipeline many seconds of waiting.
	MinCPUMax = 0.01
)
