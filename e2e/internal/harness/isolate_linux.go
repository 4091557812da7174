package harness

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// isolatedVariable tells a test binary that Isolate has started it.
const isolatedVariable = "E2E_ISOLATED"

// Isolate runs a top-level test again, in parallel with others, in a process with network and mount namespaces of its
// own. It returns true in that process, and false in the first one once the test is over. So a test begins:
//
//	if !harness.Isolate(t) {
//		return
//	}
//
// The new process has only a loopback interface. The kernel removes its interfaces, firewall rules and mounts when it
// ends, however it ends. Without the right to make namespaces, the test is skipped.
func Isolate(t *testing.T) bool {
	t.Helper()
	if os.Getenv(isolatedVariable) != "" {
		Must(t, "start the loopback interface", runTool("", nil, "ip", "link", "set", "lo", "up"))
		// ip keeps the names of namespaces under /run, which others must not see.
		Must(t, "mount a private /run", syscall.Mount("tmpfs", "/run", "tmpfs", 0, ""))
		return true
	}
	skipUnlessNamespacesWork(t)
	t.Parallel()

	args := []string{"-test.v", "-test.run=^" + t.Name() + "$"}
	flag.Visit(func(f *flag.Flag) {
		if !strings.HasPrefix(f.Name, "test.") {
			args = append(args, "-"+f.Name+"="+f.Value.String())
		}
	})
	self, err := os.Executable()
	Must(t, "find the test binary", err)
	cmd := inNewNamespaces(exec.CommandContext(t.Context(), self, args...))
	// The new process can download nothing, so it gets the programs from this one.
	cmd.Env = append(os.Environ(), isolatedVariable+"=1",
		"E2E_WASMARK="+Binary(t), "E2E_NATS_SERVER="+natsServer(t), compileCacheVariable+"="+compileCache())
	out, err := cmd.CombinedOutput()
	// Without the bars, tools that read the output of go test would count these tests twice.
	t.Logf("in its own namespaces:\n| %s", strings.ReplaceAll(strings.TrimSpace(string(out)), "\n", "\n| "))
	Must(t, "run the test in its own namespaces", err)
	return false
}

func inNewNamespaces(cmd *exec.Cmd) *exec.Cmd {
	dieWithParent(cmd)
	// With Unshareflags, Go also makes every mount private, so that new ones stay in the namespace.
	cmd.SysProcAttr.Unshareflags = syscall.CLONE_NEWNET | syscall.CLONE_NEWNS
	return cmd
}

func skipUnlessNamespacesWork(t *testing.T) {
	t.Helper()
	err := inNewNamespaces(exec.Command("true")).Run()
	if errors.Is(err, os.ErrPermission) {
		t.Skipf("this test needs root, to make network and mount namespaces: %v", err)
	}
	Must(t, "make namespaces", err)
	for _, program := range []string{"ip", "ss", "nft"} {
		if _, err := exec.LookPath(program); err != nil {
			skipOutsideCI(t, "this test needs iproute2 and nftables: %v", err)
		}
	}
}

// mustBeIsolated keeps a test from changing the machine's own network or mounts.
func mustBeIsolated(t T) {
	t.Helper()
	if os.Getenv(isolatedVariable) == "" {
		t.Fatalf("call harness.Isolate first")
	}
}
