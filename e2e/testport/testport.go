// Package testport gives tests loopback addresses for servers whose port must be known before they start.
package testport

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// Ports come from below the range that systems use for outgoing connections and for listeners on port 0, so
// that none of those takes a port while its server is down.
const firstPort, ports = 20_000, 12_000

var (
	offset = rand.IntN(ports) // apart from other test binaries
	tried  atomic.Int64
)

// T is the part of testing.T that Reserve needs.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// Reserve returns a HOST:PORT that nothing listens on, and that no other test is given until this one ends.
func Reserve(t T) string {
	t.Helper()
	var err error
	for range ports {
		address := fmt.Sprintf("127.0.0.1:%d", firstPort+(offset+int(tried.Add(1)))%ports)
		err = reserve(t, address)
		if err == nil {
			return address
		}
	}
	t.Fatalf("no port is free: %v", err)
	return ""
}

func reserve(t T, address string) error {
	// The UDP port of the same number serves as a lock between test binaries. It stays taken while the
	// TCP port is free: before its server starts, and during a restart.
	lock, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	t.Cleanup(func() { lock.Close() })
	l, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return l.Close()
}
