package settings

import (
	"errors"
	"net/url"
	"os"
	"strings"
)

// OpenLineage says where the pipelines' runs are announced.
type OpenLineage struct {
	URL       Secret // the whole address for events, which may hold a password; empty for nowhere
	APIKey    Secret
	Namespace string
}

// transportVariables are the variables with which OpenLineage's clients set up their HTTP transport.
var transportVariables = []struct{ variable, key string }{
	{"OPENLINEAGE__TRANSPORT__URL", "openlineage-url"},
	{"OPENLINEAGE__TRANSPORT__ENDPOINT", "openlineage-endpoint"},
	{"OPENLINEAGE__TRANSPORT__AUTH__APIKEY", "openlineage-api-key"},
	{"OPENLINEAGE__TRANSPORT__AUTH__API_KEY", "openlineage-api-key"},
}

// addOpenLineageVariables reads those of the clients' variables that have no key of their own.
func (e rawValues) addOpenLineageVariables() {
	if transport := strings.ToLower(os.Getenv("OPENLINEAGE__TRANSPORT__TYPE")); transport == "http" || transport == "async_http" {
		for _, v := range transportVariables {
			if text := os.Getenv(v.variable); text != "" && e[v.key].Layer <= fromNATSEnv {
				e[v.key] = rawValue{Text: text, Origin: v.variable, Layer: fromNATSEnv}
			}
		}
	}
	if strings.EqualFold(strings.TrimSpace(os.Getenv("OPENLINEAGE_DISABLED")), "true") {
		delete(e, "openlineage-url")
	}
	// If a higher layer gives a complete URL, ignore an endpoint from a lower layer, which may be meant for another
	// server.
	if server := e["openlineage-url"]; e["openlineage-endpoint"].Layer < server.Layer {
		if u, err := url.Parse(server.Text); err == nil && takesEvents(u.Path) {
			delete(e, "openlineage-endpoint")
		}
	}
}

// takesEvents reports whether a path is that of an endpoint, and not one to which clients add the endpoint.
func takesEvents(path string) bool {
	if strings.HasSuffix(path, "/openlineage/") || strings.HasSuffix(path, "/openapi/openlineage") {
		return false // DataHub's
	}
	return strings.HasSuffix(strings.TrimSuffix(path, "/"), "lineage")
}

func parseOpenLineageURL(text string) (Secret, error) {
	if text == "off" {
		return "", nil
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", errors.New("not an HTTP URL: write http://HOST:PORT, or off")
	}
	return Secret(text), nil
}

// eventsURL adds an endpoint to a URL that has been checked. With no endpoint it adds the clients' default, if the URL needs one.
func eventsURL(server Secret, endpoint string) (Secret, error) {
	u, err := url.Parse(string(server))
	if err != nil || server == "" || endpoint == "" && takesEvents(u.Path) {
		return server, nil //nolint:nilerr // parseOpenLineageURL has reported it
	}
	if endpoint == "" {
		endpoint = "api/v1/lineage"
	}
	added, err := url.Parse(endpoint)
	if err != nil || added.Scheme != "" || added.Host != "" {
		return "", errors.New("not a path: write one such as api/v1/lineage, and give the server in openlineage-url")
	}
	if strings.HasPrefix(endpoint, "/") {
		u.Path, u.RawPath = "", ""
	}
	if added.RawQuery != "" {
		u.RawQuery = added.RawQuery
	}
	return Secret(u.JoinPath(added.EscapedPath()).String()), nil
}
