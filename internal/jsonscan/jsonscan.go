// Package jsonscan lends out decoders. For a small value, a new one costs more than the reading.
package jsonscan

import (
	"bytes"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

type scanner struct {
	source  bytes.Buffer
	decoder jsontext.Decoder
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

// Read calls read with a decoder of the value, which must not outlive the call.
// Raw values from the decoder are parts of the value, and may.
func Read[T any](value jsontext.Value, read func(*jsontext.Decoder) (T, error)) (T, error) {
	s, _ := scanners.Get().(*scanner)
	defer scanners.Put(s)
	s.source = *bytes.NewBuffer(value)
	s.decoder.Reset(&s.source)
	return read(&s.decoder)
}
