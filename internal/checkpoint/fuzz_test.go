package checkpoint

import (
	"reflect"
	"testing"

	"github.com/nats-io/nkeys"

	"countersign.example/countersign/events"
)

func FuzzOpenGivesOnlyWhatWasSigned(f *testing.F) {
	seed, _ := nkeys.EncodeSeed(nkeys.PrefixByteUser, make([]byte, 32))
	signer, _ := events.NewSigner(seed)
	c := Checkpoint{Tenant: "acme"}
	for i := range 5 {
		c.Add(events.Sum([]byte{byte(i)}))
	}
	signed, _ := c.Sign(signer)
	want, err := Open(signed, "acme", []string{signer.ID})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(signed)
	f.Fuzz(func(t *testing.T, note []byte) {
		if got, err := Open(note, "acme", []string{signer.ID}); err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("it gave %+v", got)
		}
	})
}
