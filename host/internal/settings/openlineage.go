package settings

import (
	"errors"
	"net/url"
	"strings"
)

// OpenLineage says where the pipelines' runs are announced.
type OpenLineage struct {
	URL       Secret // it may hold a password; empty for nowhere
	APIKey    Secret
	Namespace string
}

// parseEndpoint adds the path that OpenLineage's own clients add, unless the URL ends in one like it.
func parseEndpoint(text string) (Secret, error) {
	if text == "off" {
		return "", nil
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", errors.New("not an HTTP URL: write http://HOST:PORT, or off")
	}
	if !strings.HasSuffix(strings.TrimSuffix(u.Path, "/"), "lineage") {
		u = u.JoinPath("api/v1/lineage")
	}
	return Secret(u.String()), nil
}
