package settings

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

func verbatim[T ~string](text string) (T, error) { return T(text), nil }

func parseURLs(text string) (URLs, error) {
	_, err := URLs(text).parse()
	return URLs(text), err
}

// parsePath expands ~, which no shell has done for a file or a context.
func parsePath(text string) (string, error) {
	if strings.Contains(text, "-----BEGIN") || nkeySeed.MatchString(text) {
		return "", errors.New("this is a key or certificate itself: give the path of a file that holds it")
	}
	rest, ok := strings.CutPrefix(text, "~/")
	if !ok {
		return text, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("expand ~: %w", err)
	}
	return filepath.Join(home, rest), nil
}

var (
	nkeySeed = regexp.MustCompile(`^S[A-Z2-7]{57}\s*$`)
	token    = regexp.MustCompile(`^[^\x00-\x20\x7f.*>]+$`)
	prefix   = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
)

func parseBool(text string) (bool, error) {
	b, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%q is neither true nor false", text)
	}
	return b, nil
}

func parseToken(text string) (string, error) {
	if !token.MatchString(text) || len(text) > limit.SettingNameBytes {
		return "", fmt.Errorf("%q is not one subject token: use at most %d bytes, without spaces, dots, * or >",
			text, limit.SettingNameBytes)
	}
	return text, nil
}

func parseSubject(text string) (string, error) {
	subject := strings.TrimSuffix(text, ".")
	for part := range strings.SplitSeq(subject, ".") {
		if !token.MatchString(part) || len(subject) > limit.SettingNameBytes {
			return "", fmt.Errorf("%q is not a subject: use at most %d bytes, without spaces, empty tokens, * or >",
				text, limit.SettingNameBytes)
		}
	}
	return subject, nil
}

func parsePrefix(text string) (string, error) {
	if !prefix.MatchString(text) || len(text) > limit.PrefixBytes {
		return "", fmt.Errorf("%q cannot start a stream's name: use at most %d letters, digits, - and _", text, limit.PrefixBytes)
	}
	return text, nil
}

func parseName(text string) (string, error) {
	if len(text) > limit.SettingNameBytes || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return "", fmt.Errorf("%q is not a name: use at most %d bytes of text on one line", text, limit.SettingNameBytes)
	}
	return text, nil
}

func parseLabels(text string) (map[string]string, error) {
	if _, err := parseName(text); err != nil {
		return nil, fmt.Errorf("%q is not a list of labels: use at most %d bytes of text on one line", text, limit.SettingNameBytes)
	}
	labels := map[string]string{}
	for label := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(label, "=")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if name == "" || value == "" || strings.Contains(value, "=") {
			return nil, fmt.Errorf("%q is not a label: write NAME=VALUE with commas between, as in zone=a,disk=ssd", label)
		}
		if _, twice := labels[name]; twice {
			return nil, fmt.Errorf("the label %q is given twice: keep one", name)
		}
		labels[name] = value
	}
	return labels, nil
}

func parseCount(text string) (int, error) {
	const most = 1_000_000
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n > most {
		return 0, fmt.Errorf("%q is not a whole number from 0 to %d", text, most)
	}
	return n, nil
}

func parseSize(text string) (int64, error) {
	n, err := spec.ParseBytes(text)
	if err == nil && n == 0 {
		err = fmt.Errorf("%s leaves room for nothing: give a size such as 2GiB", text)
	}
	return n, err
}

func parseReplicas(text string) (int, error) {
	const most = 5 // JetStream's bound
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n > most {
		return 0, fmt.Errorf("%q is not a whole number from 0 to %d", text, most)
	}
	return n, nil
}

func atLeast(least time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		d, err := spec.ParseDuration(text)
		if err == nil && d < least {
			err = fmt.Errorf("%s is too short: the least is %s", text, least)
		}
		return d, err
	}
}

func parseSync(text string) (time.Duration, error) {
	if text == "always" {
		return 0, nil
	}
	d, err := atLeast(limit.MinInterval)(text)
	if err != nil {
		return 0, fmt.Errorf("%w (or write \"always\")", err)
	}
	return d, nil
}

func parseAddress(text string) (string, error) {
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if strings.Contains(text, "@") {
		return "", errors.New("an address holds no credentials: write HOST:PORT")
	}
	if err != nil {
		return "", fmt.Errorf("%q is not an address: write HOST:PORT, such as 127.0.0.1:8000", text)
	}
	return text, nil
}

func parseListen(text string) (string, error) {
	if text == "off" {
		return "", nil
	}
	return parseAddress(text)
}

var bearerToken = regexp.MustCompile(`^[!-~]+$`)

// parseAPIToken drops the line break that a token read from a file brings along.
func parseAPIToken(text string) (Secret, error) {
	text = strings.TrimSpace(text)
	if len(text) < limit.MinTokenBytes || !bearerToken.MatchString(text) {
		return "", fmt.Errorf("a token needs at least %d ASCII characters, and no spaces: `openssl rand -hex 32` makes one",
			limit.MinTokenBytes)
	}
	return Secret(text), nil
}

// Loopback reports whether only this machine can reach address, a HOST:PORT.
func Loopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

var levels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
}

func parseLevel(text string) (slog.Level, error) {
	level, ok := levels[strings.ToLower(text)]
	if !ok {
		return 0, fmt.Errorf("%q is not a level: use debug, info, warn or error", text)
	}
	return level, nil
}

func parseFormat(text string) (isJSON bool, err error) {
	isJSON = strings.EqualFold(text, "json")
	if !isJSON && !strings.EqualFold(text, "text") {
		return false, fmt.Errorf("%q is not a format: use text or json", text)
	}
	return isJSON, nil
}
