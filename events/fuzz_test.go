package events

import (
	"bytes"
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nkeys"
)

var fuzzed = Address{Scope: Scope{Tenant: "acme", Project: "billing"}, Handle: "0a"}

func FuzzDecode(f *testing.F) {
	for _, entry := range catalogue {
		data, err := Encode(Record{Address: fuzzed, Revision: 1, Time: time.Unix(1, 0), Event: reflect.Zero(entry.goType).Interface().(Event)})
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := Decode(fuzzed.Subject(), data)
		if err != nil {
			if !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrNewerFormat) {
				t.Fatalf("an error of no known kind: %v", err)
			}
			return
		}
		encoded, err := Encode(r)
		if err != nil {
			t.Fatalf("it decodes but does not encode: %v", err)
		}
		again, err := Decode(fuzzed.Subject(), encoded)
		if twice, _ := Encode(again); err != nil || !bytes.Equal(encoded, twice) {
			t.Fatalf("%s came back as %s: %v", encoded, twice, err)
		}
	})
}

func FuzzOpenNeedsTheSignature(f *testing.F) {
	seed, _ := nkeys.EncodeSeed(nkeys.PrefixByteUser, make([]byte, 32))
	signer, _ := NewSigner(seed)
	keys, _ := Keyring{}.With(signer.ID, ReviewKey, 0)
	signed, _ := Encode(Record{Address: fuzzed, Revision: 1, Time: time.Unix(1, 0), Event: Proposed{}})
	f.Add(signed, signer.Sign(signed))
	f.Add(signed, signer.Sign(signed)+"\n")
	f.Fuzz(func(t *testing.T, data []byte, signature string) {
		_, err := Open(Stored{Subject: fuzzed.Subject(), Seq: 1, Data: data, Signature: signature, After: new(uint64)}, keys)
		if genuine := bytes.Equal(data, signed) && signature == signer.Sign(signed); (err == nil) != genuine {
			t.Fatalf("genuine: %t, but Open says: %v", genuine, err)
		}
	})
}

func FuzzCanonical(f *testing.F) {
	for _, seed := range []string{`{"b":1.0,"a":[10.10,-0,1e400,9007199254740993,"\u00e9"]}`, `1 2`, `1-0`, `1e-400`, ``} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		once, err := Canonical(value)
		if valid := jsontext.Value(value).IsValid(); valid != (err == nil) {
			t.Fatalf("valid: %t, but Canonical says: %v", valid, err)
		}
		if twice, _ := Canonical(once); err == nil && !bytes.Equal(once, twice) {
			t.Fatalf("%s became %s", once, twice)
		}
	})
}

func FuzzDuration(f *testing.F) {
	for _, seed := range []string{"90d", "1d12h", "65535d", "1d-1h", "0"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var d, again Duration
		if d.UnmarshalText(text) == nil && (d < 0 || again.UnmarshalText([]byte(d.String())) != nil || again != d) {
			t.Fatalf("%s came back as %s", d, again)
		}
	})
}

func FuzzParseSubject(f *testing.F) {
	f.Add(fuzzed.Subject())
	f.Add(ControlAddress("acme").Subject())
	f.Add("countersign.log.acme..state")
	f.Fuzz(func(t *testing.T, subject string) {
		if address, err := ParseSubject(subject); err == nil && address.Subject() != subject {
			t.Fatalf("it came back as %q", address.Subject())
		}
	})
}
