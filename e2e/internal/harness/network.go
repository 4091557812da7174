package harness

import (
	"fmt"
	"net/netip"
	"os/exec"
	"strings"
)

// A Network joins nodes and the test itself by a bridge. It has no route to anywhere else.
type Network struct {
	t     T
	nodes []*Node
}

// A Node stands for a machine: a network namespace with an address of its own.
type Node struct {
	Name string
	IP   netip.Addr
}

// The test has this address, and nodes have the ones after it.
var bridgeAddress = netip.MustParsePrefix("10.77.0.1/24")

// NewNetwork may be called once in a test for which Isolate has returned true, or in each of its subtests in turn.
func NewNetwork(t T) *Network {
	t.Helper()
	mustBeIsolated(t)
	n := &Network{t: t}
	n.ip("link add bridge0 type bridge")
	t.Cleanup(func() { n.ip("link delete bridge0") })
	n.ip("address add %s dev bridge0", bridgeAddress)
	n.ip("link set bridge0 up")
	return n
}

func (n *Network) ip(format string, args ...any) {
	n.t.Helper()
	Must(n.t, "set up the network", runTool("", nil, "ip", strings.Fields(fmt.Sprintf(format, args...))...))
}

// AddNode adds a node that can reach all the others.
func (n *Network) AddNode(name string) *Node {
	n.t.Helper()
	node := &Node{Name: name, IP: bridgeAddress.Addr().Next()}
	if len(n.nodes) > 0 {
		node.IP = n.nodes[len(n.nodes)-1].IP.Next()
	}
	n.nodes = append(n.nodes, node)
	n.ip("netns add %s", name)
	n.t.Cleanup(func() { n.ip("netns delete %s", name) })
	n.ip("link add to-%s type veth peer name eth0 netns %[1]s", name)
	n.t.Cleanup(func() { n.ip("link delete to-%s", name) })
	n.ip("link set to-%s master bridge0 up", name)
	n.ip("-netns %s address add %s dev eth0", name, netip.PrefixFrom(node.IP, bridgeAddress.Bits()))
	n.ip("-netns %s link set eth0 up", name)
	n.ip("-netns %s link set lo up", name)
	return node
}

// Drop loses every packet from the senders to the receivers, until Heal. Neither side is told, and the other
// direction stays open. The test itself can always reach every node.
func (n *Network) Drop(senders, receivers []*Node) {
	n.t.Helper()
	for _, receiver := range receivers {
		rules := "add table ip cut; add chain ip cut input { type filter hook input priority 0; }"
		for _, sender := range senders {
			rules += fmt.Sprintf("; add rule ip cut input ip saddr %s drop", sender.IP)
		}
		n.run(receiver, "nft", rules)
	}
}

// Cut is Drop in both directions.
func (n *Network) Cut(these, those []*Node) {
	n.t.Helper()
	n.Drop(these, those)
	n.Drop(those, these)
}

// Heal ends every Drop and Cut.
func (n *Network) Heal() {
	n.t.Helper()
	for _, node := range n.nodes {
		n.run(node, "nft", "add table ip cut; delete table ip cut")
	}
}

// Connected reports whether a node has a TCP connection to HOST:PORT.
func (n *Network) Connected(node *Node, address string) bool {
	n.t.Helper()
	return n.run(node, "ss", "--tcp", "--numeric", "--no-header", "state", "established", "dst", address) != ""
}

func (n *Network) run(node *Node, program string, args ...string) string {
	n.t.Helper()
	out := Finish(n.t, node.command(n.t, program, args...))
	if out.Code != 0 {
		n.t.Fatalf("%s %q on node %s: %s", program, args, node.Name, out.Stderr)
	}
	return out.Stdout
}

// command is Command for a program that runs on the node, or beside the test if the node is nil.
// The program replaces ip in its process, so signals reach it.
func (node *Node) command(t T, program string, args ...string) *exec.Cmd {
	if node == nil {
		return Command(t, program, args...)
	}
	return Command(t, "ip", append([]string{"netns", "exec", node.Name, program}, args...)...)
}

// freeAddress is FreeAddress on the node, or on loopback if the node is nil.
func (node *Node) freeAddress(t T) string {
	t.Helper()
	address := FreeAddress(t)
	if node == nil {
		return address
	}
	return netip.AddrPortFrom(node.IP, netip.MustParseAddrPort(address).Port()).String()
}
