package settings

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
)

// The nats CLI lets a reference stand for a secret: env://NAME, file://PATH, or
// data:;base64,CONTENT, which `nats context save --embed` writes.

var (
	embeddedData = regexp.MustCompile(`(?i)^data:[^,]*;base64,`)
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

// resolveReferences replaces each reference in the chosen login by what it stands for.
// Outside a context, a password or a token is taken as it is written.
func (e rawValues) resolveReferences() error {
	for _, name := range []string{"password", "token", "jwt", "seed", "creds", "nkey"} {
		setting := e[name]
		namesFile := name == "creds" || name == "nkey"
		if !namesFile && setting.Layer != fromContext {
			continue
		}
		if namesFile && strings.HasPrefix(setting.Text, "file://") {
			continue // it stays a file, which is read again at each reconnect
		}
		content, description, err := resolve(setting.Text)
		switch {
		case err != nil:
			return e.errorf(name, "%w", err)
		case description == "":
			continue
		case content == "":
			return e.errorf(name, "%s is empty or not set", description)
		case namesFile:
			setting.Text, setting.Content = description, Secret(content)
		default:
			setting.Text = content
		}
		e[name] = setting
	}
	return nil
}

// resolve returns what a reference stands for, and a description of it that
// holds no secret. If text is not a reference, the description is empty.
func resolve(text string) (content, description string, err error) {
	if header := embeddedData.FindString(text); header != "" {
		data, err := base64.StdEncoding.DecodeString(text[len(header):])
		if err != nil {
			return "", "", errors.New("the embedded data is not valid base64: embed it again with `nats context save --embed`")
		}
		return trimLineEnd(string(data)), "the embedded data", nil
	}
	scheme, target, found := strings.Cut(text, "://")
	if !found {
		return "", "", nil
	}
	switch scheme {
	case "env":
		if !variableName.MatchString(target) || mayBeSecret(target) && os.Getenv(target) == "" {
			return "", "", errors.New("env:// must be followed by the name of a variable that is set")
		}
		return trimLineEnd(os.Getenv(target)), "the variable " + target, nil
	case "file":
		path, err := parseKeyFile(os.ExpandEnv(target))
		if err != nil {
			return "", "", err
		}
		data, err := readBounded(path)
		return trimLineEnd(string(data)), "the file " + path, err
	case "op", "nsc":
		return "", "", fmt.Errorf("%s:// is not supported, because it needs another program: "+
			"use env://, file:// or `nats context save --embed`", scheme)
	}
	return "", "", nil
}

func trimLineEnd(text string) string { return strings.TrimRight(text, "\r\n") }

// parseKeyFile reads the path of a file that holds credentials, a key or a certificate.
// People give the content by mistake, and the error from opening a file quotes its path.
func parseKeyFile(text string) (string, error) {
	path, err := parsePath(strings.TrimPrefix(text, "file://"))
	if err != nil {
		return "", err
	}
	return path, checkShowable(path)
}

// checkShowable refuses a path that names no file and that an error must not quote.
func checkShowable(path string) error {
	if !mayBeSecret(path) {
		return nil
	}
	if _, err := os.Stat(path); err == nil || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return errors.New("no file has this name, which is not shown because it may be a secret itself: give the path of a file")
}

// secretForms matches the ways in which keys and credentials are written down, and few paths.
var secretForms = regexp.MustCompile(strings.Join([]string{
	`[\r\n]`,                                 // the lines of a file
	`(?i:^\s*data:)`,                         // a data URL
	`^\s*[{"]`,                               // JSON
	`://.*@`,                                 // a URL with a password
	`[A-Za-z0-9+=_-]{40}`,                    // a seed, a JWT or hexadecimal
	`^\s*[A-Za-z0-9+][A-Za-z0-9+/=\s]{39,}$`, // base64
}, "|"))

func mayBeSecret(text string) bool { return secretForms.MatchString(text) }
