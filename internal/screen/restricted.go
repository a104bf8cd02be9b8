package screen

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// restrictedWords are matched against whole words of a member's name, alone or in pairs.
var restrictedWords = map[string]string{
	"password": "password", "passwd": "password", "passphrase": "password",
	"secret": "secret", "clientsecret": "secret", "secretkey": "secret", "credential": "credential",
	"apikey": "API key", "privatekey": "private key",
	"accesstoken": "token", "refreshtoken": "token", "bearertoken": "token", "authtoken": "token",
	"privatereasoning": "private reasoning", "providerbody": "provider body",
	"rawstate": "raw state", "vaultlocator": "vault locator",
}

func restrictedName(name string) error {
	previous := ""
	for _, word := range words(name) {
		for _, candidate := range [...]string{word, previous + word} {
			if what, ok := restrictedWords[strings.TrimSuffix(candidate, "s")]; ok {
				return fmt.Errorf("%w: a member is named like a %s; pass a reference and let the target's config hold the value", ErrRestricted, what)
			}
		}
		previous = word
	}
	return nil
}

// words splits snake_case, kebab-case, camelCase and HTTPHeader names, in lower case.
func words(name string) []string {
	var out []string
	for field := range strings.FieldsFuncSeq(name, func(r rune) bool { return !unicode.IsLetter(r) }) {
		runes, start := []rune(field), 0
		for i := 1; i < len(runes); i++ {
			nextIsLower := i+1 < len(runes) && unicode.IsLower(runes[i+1])
			if unicode.IsUpper(runes[i]) && (unicode.IsLower(runes[i-1]) || nextIsLower) {
				out, start = append(out, strings.ToLower(string(runes[start:i]))), i
			}
		}
		out = append(out, strings.ToLower(string(runes[start:])))
	}
	return out
}

// shape is a kind of secret. The pattern runs only if the marker occurs, which keeps the scan of a large action quick.
type shape struct {
	what, marker string
	pattern      *regexp.Regexp
}

func token(marker, rest string) shape {
	return shape{"token", marker, regexp.MustCompile(`(?:^|[^A-Za-z0-9])` + regexp.QuoteMeta(marker) + rest)}
}

var shapes = [...]shape{
	{"private key", "PRIVATE KEY", regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY`)},
	token("sk_live_", `[A-Za-z0-9]{10}`), token("sk_test_", `[A-Za-z0-9]{10}`), token("rk_live_", `[A-Za-z0-9]{10}`),
	token("whsec_", `[A-Za-z0-9+/]{20}`), token("sk-", `(?:(?:proj|ant)-[A-Za-z0-9_-]{20}|[A-Za-z0-9]{20})`),
	token("cs_", `[\w-]+\.[\w-]+\.[\w-]+\.[A-Za-z0-9]{26}`), // Countersign's own tokens and links.
	token("ghp_", `[A-Za-z0-9]{20}`), token("gho_", `[A-Za-z0-9]{20}`), token("ghs_", `[A-Za-z0-9]{20}`),
	token("ghu_", `[A-Za-z0-9]{20}`), token("github_pat_", `\w{20}`), token("glpat-", `[\w-]{20}`),
	token("xoxb-", `[\w-]{10}`), token("xoxp-", `[\w-]{10}`), token("xoxa-", `[\w-]{10}`),
	token("xoxr-", `[\w-]{10}`), token("xoxs-", `[\w-]{10}`), token("AKIA", `[A-Z0-9]{16}\b`), token("AIza", `[\w-]{35}`),
	token("eyJ", `[\w-]{8,}\.eyJ[\w-]{8,}\.`), token("Bearer ", `[\w.~+/-]{24}`), token("SUA", `[A-Z2-7]{55}\b`),
}

// anchor is a shape, and the place in its marker of a character that is rare in prose.
type anchor struct{ shape, at int }

// anchors are listed by that character, so that one pass finds every marker.
var anchors = func() (byChar [256][]anchor) {
	for i, s := range shapes {
		at := strings.LastIndexFunc(s.marker, func(r rune) bool { return r != ' ' && !unicode.IsLower(r) })
		byChar[s.marker[at]] = append(byChar[s.marker[at]], anchor{i, at})
	}
	return byChar
}()

func restrictedValue(text string) error {
	const shortest = len("vault://")
	if len(text) < shortest {
		return nil
	}
	var tried [len(shapes)]bool
	for i := range len(text) {
		for _, a := range anchors[text[i]] {
			s := &shapes[a.shape]
			if tried[a.shape] || i < a.at || !strings.HasPrefix(text[i-a.at:], s.marker) {
				continue
			}
			if tried[a.shape] = true; s.pattern.MatchString(text) {
				return fmt.Errorf("%w: a value looks like a %s", ErrRestricted, s.what)
			}
		}
	}
	return restrictedURL(text)
}

var userAndPassword = regexp.MustCompile(`^[^\s/:@]+:[^\s/@]+@`)

// restrictedURL looks only around each "://", because ordinary text is full of links.
func restrictedURL(text string) error {
	const scheme = "vault"
	for {
		before, after, found := strings.Cut(text, "://")
		switch {
		case !found:
			return nil
		case strings.EqualFold(before[max(len(before)-len(scheme), 0):], scheme):
			return fmt.Errorf("%w: a value looks like a vault locator", ErrRestricted)
		case userAndPassword.MatchString(after):
			return fmt.Errorf("%w: a value looks like a URL with a password", ErrRestricted)
		}
		text = after
	}
}
