package httpcall

import (
	"io"
	"net/http"
	"strings"

	"cel.dev/cel-go/common/types"
	"github.com/go-json-experiment/json/jsontext"

	"countersign.example/countersign/internal/bind"
	"countersign.example/countersign/internal/expr"
)

// MaxResponse bounds the body of an answer, after decompression.
const MaxResponse = 16 << 20

// Response is a target's answer.
type Response struct {
	Status int
	Header http.Header
	// Body is empty if the answer is cut off.
	Body []byte
	// CutOff says that the body ended early or is larger than MaxResponse.
	CutOff bool
}

func readResponse(resp *http.Response) Response {
	r := Response{Status: resp.StatusCode, Header: resp.Header}
	// The body of a protocol switch is the connection itself, which no deadline would end.
	if resp.StatusCode == http.StatusSwitchingProtocols {
		return r
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, MaxResponse+1))
	if r.CutOff = err != nil || len(body) > MaxResponse; !r.CutOff {
		r.Body = body
	}
	return r
}

// OK reports whether the status is 2xx.
func (r Response) OK() bool { return r.Status/100 == 2 }

// JSON is the body if that is one well-formed JSON value, and otherwise nil.
func (r Response) JSON() jsontext.Value {
	if body := jsontext.Value(r.Body); body.IsValid() {
		return body
	}
	return nil
}

// ResponseNames are the variables that Bind sets.
func ResponseNames() []string { return []string{"status", "headers", "body", "text"} }

// Bind makes the answer visible to expressions. Header names are in lower case.
func (r Response) Bind(v bind.Values) {
	v.Set("status", expr.Int(r.Status))
	v.SetJSON("body", r.JSON())
	v.SetLazy("text", func() expr.Value {
		if r.CutOff {
			return types.NewErr("the body is cut off")
		}
		return expr.String(string(r.Body))
	})
	v.SetLazy("headers", func() expr.Value {
		headers := make(map[string]string, len(r.Header))
		for name, values := range r.Header {
			headers[strings.ToLower(name)] = strings.Join(values, ", ")
		}
		return types.NewStringStringMap(types.DefaultTypeAdapter, headers)
	})
}
