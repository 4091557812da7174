package cli

import (
	"context"
	"fmt"
	"os"
	"time"
)

// fetchPlugin downloads a stored plugin for the commands that otherwise need no host. It contacts a host only if WASMARK_HOST
// names one.
func fetchPlugin(ref string) ([]byte, error) {
	host := os.Getenv("WASMARK_HOST")
	if host == "" {
		return nil, fmt.Errorf("%s is in a host's registry: set WASMARK_HOST to that host's URL, and it is fetched from there; "+
			"or give the path of its .wasm file", ref)
	}
	client, err := newClient(host)
	if err != nil {
		return nil, fmt.Errorf("WASMARK_HOST: %w", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return client.Module(ctx, ref)
}
