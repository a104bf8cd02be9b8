package channel

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"syscall"
	"time"
)

// endpoint is a URL that takes JSON.
type endpoint struct {
	url    string
	client *http.Client
}

func newEndpoint(address string, secure *tls.Config) endpoint {
	return endpoint{url: address, client: &http.Client{
		Timeout: sendTimeout,
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure, MaxIdleConnsPerHost: webhookWidth, IdleConnTimeout: time.Minute,
		},
		// A redirect would turn the POST into a GET, whose 200 would pass for a delivery.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func parseURL(address string) (*url.URL, bool) {
	u, err := url.Parse(address)
	return u, err == nil && u.Hostname() != "" && (u.Scheme == "https" || u.Scheme == "http")
}

func (e endpoint) post(ctx context.Context, header http.Header, body []byte) (status int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(body))
	if err != nil {
		return 0, unanswered(err)
	}
	request.Header = header
	header.Set("Content-Type", "application/json")
	header.Set("User-Agent", "countersign")
	response, err := e.client.Do(request)
	if err != nil {
		return 0, unanswered(err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // Only so that the connection can be used again.
	if status = response.StatusCode; status/100 == 2 {
		return status, nil
	}
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	return status, &Failure{
		Cause:   fmt.Sprintf("the answer was HTTP %d", status),
		Refused: status/100 == 4 && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout,
		After:   time.Duration(seconds) * time.Second, //nolint:gosec // It has 16 bits.
	}
}

// unanswered replaces the client's error, which quotes the URL.
func unanswered(err error) error {
	cause := "there was no valid answer"
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		cause = "the server's certificate is not trusted"
	} else if _, ok := errors.AsType[*net.DNSError](err); ok {
		cause = "the host name does not resolve"
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		cause = "the connection was refused"
	} else if errors.Is(err, context.DeadlineExceeded) {
		cause = "there was no answer within " + sendTimeout.String()
	}
	return &Failure{Cause: cause}
}
