package httpcall

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/internal/bind"
	"countersign.example/countersign/internal/invalid"
)

// Config describes an HTTP target. With only a URL it is a POST of the action,
// as it was approved, with the effect ID as Idempotency-Key.
type Config struct {
	Request `yaml:",inline"`
	// IdempotencyHeader is the header that carries the effect ID.
	IdempotencyHeader string `yaml:"idempotency_header"`
	// Refused replaces the default list of statuses that are a definite no.
	Refused []int `yaml:"refused"`
	// NotProcessed lists refusals after which another attempt is safe and worth making.
	NotProcessed []int `yaml:"not_processed"`
	// SucceededIf must hold as well as a 2xx status, for targets that report failure in the body.
	SucceededIf string `yaml:"succeeded_if"`
	// RefusedIf marks further answers as a definite no.
	RefusedIf string `yaml:"refused_if"`
	Keep      Keep   `yaml:"keep"`
}

// Keep holds expressions over the answer that say what the outcome stores.
type Keep struct {
	ExternalID      string            `yaml:"external_id"`
	RequestID       string            `yaml:"request_id"`
	URL             string            `yaml:"url"`
	ResourceVersion string            `yaml:"resource_version"`
	VendorCode      string            `yaml:"vendor_code"`
	Fields          map[string]string `yaml:"fields"`
}

// defaultRefused leaves out 408, 409 and the like, which a server may send while
// this request or an earlier one with the same key is still running.
var defaultRefused = []int{400, 401, 402, 403, 404, 405, 406, 410, 411, 412, 413, 414, 415, 422, 428, 429, 431}

// Validate checks the config and reads no secret.
func (c Config) Validate() error {
	_, err := c.compile()
	return err
}

func (c Config) withDefaults() Config {
	c.Method = cmp.Or(strings.ToUpper(c.Method), http.MethodPost)
	c.IdempotencyHeader = cmp.Or(c.IdempotencyHeader, "Idempotency-Key")
	if c.JSON == nil && c.Form == nil && c.Method != http.MethodDelete && c.Method != http.MethodGet {
		c.JSON = jsontext.Value(`"{action}"`)
	}
	if c.Refused == nil {
		c.Refused = defaultRefused
	}
	return c
}

func (c Config) compile() (*Connector, error) {
	c = c.withDefaults()
	endpoint, err := c.Compile(bind.Names(), http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodGet)
	x := bind.Compiler{Names: bind.Names(ResponseNames()...)}
	connector := &Connector{
		config:          c,
		endpoint:        endpoint,
		succeededIf:     x.Expression(c.SucceededIf, "succeeded_if"),
		refusedIf:       x.Expression(c.RefusedIf, "refused_if"),
		externalID:      x.Expression(c.Keep.ExternalID, "keep", "external_id"),
		requestID:       x.Expression(c.Keep.RequestID, "keep", "request_id"),
		url:             x.Expression(c.Keep.URL, "keep", "url"),
		resourceVersion: x.Expression(c.Keep.ResourceVersion, "keep", "resource_version"),
		vendorCode:      x.Expression(c.Keep.VendorCode, "keep", "vendor_code"),
		fields:          x.Expressions(c.Keep.Fields, "keep", "fields"),
	}
	return connector, cmp.Or(err, x.Err, invalid.At(checkHeaderName(c.IdempotencyHeader), "idempotency_header"),
		invalid.At(checkStatuses(c.Refused), "refused"), invalid.At(checkStatuses(c.NotProcessed), "not_processed"))
}

func checkStatuses(statuses []int) error {
	for i, status := range statuses {
		if status < 300 || status > 599 {
			return invalid.At(fmt.Errorf("%d cannot be a refusal; list statuses from 300 to 599", status), strconv.Itoa(i))
		}
	}
	return nil
}
