// Wasmark is an event-time stream processor for NATS JetStream.
package main

import "github.com/wasmark/wasmark/host"

func main() { host.Main() }
