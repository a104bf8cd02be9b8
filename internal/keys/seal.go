package keys

import (
	"encoding/base64"

	"golang.org/x/crypto/chacha20poly1305"

	"countersign.example/countersign/events"
)

const nonceSize = chacha20poly1305.NonceSizeX

// Seal turns bytes into text that only a holder of the index key can read. The same bytes give the same text.
func (s *Set) Seal(plain []byte) string {
	nonce := []byte(s.Digest(events.Scope{}, "nonce", string(plain))[:nonceSize])
	sealer, _ := chacha20poly1305.NewX(s.sealKey()) // The only error is for a key of another size.
	return base64.RawURLEncoding.EncodeToString(append(nonce, sealer.Seal(nil, nonce, plain, nil)...))
}

// Unseal is the inverse of Seal.
func (s *Set) Unseal(text string) (plain []byte, ok bool) {
	sealed, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(sealed) < nonceSize {
		return nil, false
	}
	sealer, _ := chacha20poly1305.NewX(s.sealKey())
	plain, err = sealer.Open(nil, sealed[:nonceSize], sealed[nonceSize:], nil)
	return plain, err == nil
}

func (s *Set) sealKey() []byte { return []byte(s.Digest(events.Scope{}, "seal", "")) }
