// Package api defines the requests and replies of a host's HTTP API, and has a client for it.
//
// The JSON names in this package are a promise to users, which docs/api.md describes. Package server copies the host's
// internal values into these types, so that a change to the engine or the cluster cannot change the API by accident.
package api

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
)

// RequestTimeout is the longest that a host works on one request. It is long enough to compile the largest plugin.
const RequestTimeout = 2 * time.Minute

// Client calls a host's API. When the host refuses a request, the error is a [*Problem].
type Client struct {
	base  string
	token string
	http  http.Client
}

// NewClient returns a client for a URL or HOST:PORT. The token and the file of certificate authorities may be empty.
func NewClient(host, token, caFile string) (*Client, error) {
	if !strings.Contains(host, "://") {
		host = "http://" + host
	}
	// No error quotes the URL, in case it holds a password.
	switch u, err := url.Parse(host); {
	case err != nil, u.Hostname() == "", u.RawQuery != "", u.Fragment != "":
		return nil, errors.New("the host is not a URL: write http://HOST:PORT or https://HOST:PORT")
	case u.User != nil:
		return nil, errors.New("the host's URL takes no credentials: put the token in WASMARK_API_TOKEN")
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, fmt.Errorf("the host must be an http or https URL, not %s: "+
			"give the address that serve has as --listen, not the broker's", u.Scheme)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DialContext = (&net.Dialer{Timeout: 10 * time.Second}).DialContext
	transport.ResponseHeaderTimeout = RequestTimeout + 10*time.Second
	if caFile != "" {
		pem, err := os.ReadFile(caFile)
		if err != nil {
			return nil, fmt.Errorf("read WASMARK_API_CA: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("read WASMARK_API_CA: %s holds no certificate in PEM", caFile)
		}
	}
	// Do not follow redirects: a redirect turns a change into a GET, which would then seem to succeed.
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{
		strings.TrimSuffix(host, "/"), strings.TrimSpace(token), http.Client{Transport: transport, CheckRedirect: noRedirects},
	}, nil
}

// Call sends a request to any route, and decodes the reply. It sends body as JSON or, if body is a []byte, as a Wasm module.
// The pointer that it returns is never nil, even with an error.
func Call[Out any](ctx context.Context, c *Client, method, path string, body any) (*Out, error) {
	answer, err := c.send(ctx, method, path, body)
	if err != nil {
		return new(Out), err
	}
	defer answer.Close()
	return decode[Out](c, answer)
}

func decode[Out any](c *Client, answer io.Reader) (*Out, error) {
	out := new(Out)
	data, err := io.ReadAll(answer)
	if err == nil {
		err = json.Unmarshal(data, out)
	}
	if err != nil {
		return out, fmt.Errorf("read the answer of %s, which may not be a Wasmark host: %w", c.base, err)
	}
	return out, nil
}

// readLines decodes a reply of JSON lines, until each says that it has had the last.
func readLines[Line any](body io.Reader, each func(*Line) (last bool, err error)) error {
	for lines := json.NewDecoder(body); ; {
		var line Line
		switch err := lines.Decode(&line); {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return errors.New("the host has closed the connection")
		case err != nil:
			return fmt.Errorf("read from the host: %w", err)
		}
		if last, err := each(&line); last || err != nil {
			return err
		}
	}
}

func (c *Client) send(ctx context.Context, method, path string, body any) (_ io.ReadCloser, err error) {
	data, isModule := body.([]byte)
	contentType := ""
	if isModule {
		contentType = "application/wasm"
	} else if body != nil {
		contentType = "application/json"
		data, err = json.Marshal(body)
		if err != nil {
			return nil, err
		}
	}
	response, err := c.do(ctx, &c.http, method, path, contentType, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// do returns a response only if its status is 200.
func (c *Client) do(ctx context.Context, client *http.Client, method, path, contentType string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, body)
	if err != nil {
		return nil, err
	}
	if contentType != "" {
		request.Header.Set("Content-Type", contentType)
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, c.unreachable(err)
	}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	defer response.Body.Close()
	return nil, c.refusal(response)
}

func (c *Client) unreachable(err error) error {
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	fix := "start one with `wasmark serve`, or name another with --host or WASMARK_HOST"
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		fix = "if its certificate is your own, put the path of its authority's in WASMARK_API_CA"
	} else if errors.Is(err, http.ErrSchemeMismatch) {
		fix = "it has no TLS, so write http://"
	} else if strings.Contains(err.Error(), `malformed HTTP`) {
		return fmt.Errorf("what listens at %s does not speak HTTP: give the address that serve has as --listen, not the broker's", c.base)
	}
	return fmt.Errorf("no host answers at %s (%w): %s", c.base, err, fix)
}

var errOtherServer = errors.New("and not as this version of Wasmark would")

func (c *Client) refusal(response *http.Response) error {
	data, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20)) // a partial body is enough for the message
	p := &Problem{}
	if json.Unmarshal(data, p) != nil || p.Status == 0 {
		if bytes.Contains(data, []byte("to an HTTPS server")) {
			return fmt.Errorf("the host at %s uses TLS, so write https://", c.base)
		}
		return fmt.Errorf("%s answers %s, %w: check --host", c.base, response.Status, errOtherServer)
	}
	for _, fault := range p.Errors {
		if notInPipeline(fault) && !strings.Contains(p.Detail, fault.Message) {
			p.Detail += fmt.Sprintf("; %s: %s", fault.Location, fault.Message)
		}
	}
	return p
}

func pipelinePath(name, rest string) string { return "/v1/pipelines/" + url.PathEscape(name) + rest }

// query encodes pairs of name and value, leaving out those with no value.
func query(pairs ...string) string {
	values := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			values.Set(pair[0], pair[1])
		}
	}
	return "?" + values.Encode()
}
