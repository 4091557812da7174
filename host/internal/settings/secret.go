package settings

import (
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"
)

// Secret is text that prints, logs and marshals as a mask. Convert it to a
// string to use it.
type Secret string

func (s Secret) String() string {
	if s == "" {
		return ""
	}
	return "***"
}

func (s Secret) GoString() string             { return s.String() }
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// URLs is a comma-separated list of NATS servers. It prints, logs and marshals
// without the passwords or tokens in it. Convert it to a string to use it.
type URLs string

func (u URLs) String() string {
	servers, err := u.parse()
	if err != nil {
		return Secret(u).String()
	}
	shown := make([]string, len(servers))
	for i, s := range servers {
		shown[i] = s.Scheme + "://" + s.Host
	}
	return strings.Join(shown, ",")
}

func (u URLs) GoString() string             { return u.String() }
func (u URLs) MarshalText() ([]byte, error) { return []byte(u.String()), nil }

// errURL stands in for the URL parser's errors, which quote their input.
var errURL = errors.New("not a NATS URL: write nats://HOST:PORT (or tls, ws, wss), " +
	"put commas between servers, and percent-encode any punctuation in a password")

var defaultPorts = map[string]string{"nats": "4222", "tls": "4222", "ws": "80", "wss": "443"}

func (u URLs) parse() ([]*url.URL, error) {
	var servers []*url.URL
	for text := range strings.SplitSeq(string(u), ",") {
		text = strings.TrimSpace(text)
		if text == "" {
			continue
		}
		if !strings.Contains(text, "://") {
			if len(servers) > 0 && strings.Contains(text, "@") {
				return nil, errURL // the rest of a password with a comma in it
			}
			text = "nats://" + text
		}
		s, err := url.Parse(text)
		if err != nil || s.Hostname() == "" || defaultPorts[s.Scheme] == "" ||
			strings.Contains(s.Path+s.RawQuery+s.Fragment, "@") {
			return nil, errURL
		}
		servers = append(servers, s)
	}
	if len(servers) == 0 {
		return nil, errURL
	}
	return servers, nil
}

// within reports whether every server of u is also one of others.
func (u URLs) within(others URLs) bool {
	mine, theirs := u.addresses(), others.addresses()
	return len(mine) > 0 && !slices.ContainsFunc(mine, func(a string) bool { return !slices.Contains(theirs, a) })
}

// addresses spells each server's host and port in one way. A bad list has none.
func (u URLs) addresses() []string {
	servers, _ := u.parse()
	addresses := make([]string, len(servers))
	for i, s := range servers {
		host, port := strings.ToLower(s.Hostname()), s.Port()
		if host == "localhost" {
			host = "127.0.0.1"
		}
		if port == "" {
			port = defaultPorts[s.Scheme]
		}
		addresses[i] = net.JoinHostPort(host, port)
	}
	return addresses
}
