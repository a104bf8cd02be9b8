package events

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Digest is "sha256:" and 64 hex digits.
type Digest string

const digestPrefix = "sha256:"

// Sum digests bytes as they are.
func Sum(data []byte) Digest {
	sum := sha256.Sum256(data)
	var text [len(digestPrefix) + 2*sha256.Size]byte
	return Digest(hex.AppendEncode(append(text[:0], digestPrefix...), sum[:]))
}

// Hex is the digest without its prefix.
func (d Digest) Hex() string { return strings.TrimPrefix(string(d), digestPrefix) }

// Valid reports whether d has the form of a digest.
func (d Digest) Valid() bool {
	return len(d) == len(digestPrefix)+2*sha256.Size && len(d.Hex()) == 2*sha256.Size &&
		strings.Trim(d.Hex(), "0123456789abcdef") == ""
}

// DigestJSON digests the canonical form of a JSON value.
func DigestJSON(value jsontext.Value) (Digest, error) {
	canonical, err := Canonical(value)
	if err != nil {
		return "", err
	}
	return Sum(canonical), nil
}

// DigestOf digests the canonical JSON of a Go value.
func DigestOf[T any](value T) (Digest, error) {
	raw, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	return DigestJSON(raw)
}

// EffectID names one version of one operation to its target. The service passes
// "<tenant>/<project>" as the continuation, so the ID survives a restore.
func EffectID(continuation, id string, version int) Digest {
	// Invalid UTF-8, the only failure of AppendQuote, is replaced in its output.
	b, _ := jsontext.AppendQuote([]byte(`{"continuationId":`), continuation)
	b = strconv.AppendInt(append(b, `,"proposalVersion":`...), int64(version), 10)
	b, _ = jsontext.AppendQuote(append(b, `,"reviewId":`...), id)
	return Sum(append(b, '}'))
}

// Canonical is RFC 8785, except that a number which a double would change keeps
// its digits: two amounts that differ must not share a digest.
func Canonical(value jsontext.Value) (jsontext.Value, error) {
	out := make(jsontext.Value, 0, len(value))
	dec := jsontext.NewDecoder(bytes.NewBuffer(value))
	copied := 0
	for {
		token, err := dec.ReadToken()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		if token.Kind() != '0' {
			continue
		}
		literal, end := token.String(), int(dec.InputOffset())
		if f, exact := AsDouble(literal); exact {
			if f == 0 {
				f = 0 // The canonical form has no negative zero.
			}
			out = append(append(out, value[copied:end-len(literal)]...), jsontext.Float(f).String()...)
			copied = end
		}
	}
	if _, values := dec.StackIndex(0); values > 1 {
		return nil, errors.New("there is more than one JSON value") // Rewritten, two numbers could read as one.
	}
	out = append(out, value[copied:]...)
	return out, out.Format(jsontext.ReorderRawObjects(true))
}

// AsDouble reads a JSON number and reports whether the double prints as the same number.
func AsDouble(literal string) (value float64, exact bool) {
	f, err := strconv.ParseFloat(literal, 64)
	const alwaysKept = 15 // A double keeps this many digits of any number in its normal range.
	short := len(literal) <= alwaysKept && !strings.ContainsAny(literal, "eE")
	return f, err == nil && (short || significantDigits(literal) == significantDigits(strconv.FormatFloat(f, 'e', -1, 64)))
}

func significantDigits(number string) string {
	if i := strings.IndexAny(number, "eE"); i >= 0 {
		number = number[:i]
	}
	return strings.Trim(strings.Replace(number, ".", "", 1), "-0")
}
