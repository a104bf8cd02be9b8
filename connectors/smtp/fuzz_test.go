package smtp

import (
	"net/mail"
	"strings"
	"testing"
)

func FuzzAnAddressIsOneRecipient(f *testing.F) {
	for _, seed := range []string{`Ann <ann@example.com>`, `a@example.com, b@example.com`, "=?utf-8?q?a=0D=0Ab?= <a@example.com>", `"a b"@example.com`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		address, err := parseAddress(text)
		if err != nil {
			return
		}
		list, err := mail.ParseAddressList(address.String())
		if strings.ContainsAny(address.String(), "\r\n") || (err == nil && (len(list) != 1 || list[0].Address != address.Address)) {
			t.Fatalf("its header is %q", address)
		}
	})
}
