package limit

import "time"

const (
	// SettingsBytes bounds a settings or context file, which is read whole.
	SettingsBytes = 64 << 10

	// PrefixBytes bounds the prefix of the host's own streams, whose
	// names become the names of folders.
	PrefixBytes = 64

	// SettingNameBytes bounds a host's name, a domain and a subject prefix, which
	// travel with requests. Any hostname fits.
	SettingNameBytes = 255

	// MinLease is the shortest lease. A shorter one would lapse in an ordinary
	// pause of the host or the broker.
	MinLease = time.Second

	// MinInterval is the shortest timeout, checkpoint interval and disk sync
	// interval. Each is a round trip or a disk write, which takes about that long.
	MinInterval = 10 * time.Millisecond
)
