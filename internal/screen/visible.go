package screen

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Invisible reports whether a reader could miss the character or be misled by it:
// controls, direction marks, joiners, fillers, variation selectors and odd spaces.
func Invisible(r rune) bool {
	if r >= ' ' && r <= '~' {
		return false
	}
	return !unicode.IsPrint(r) || r == '\u2800' || unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// Visible writes each invisible character as a JSON escape, so JSON stays JSON.
func Visible(text string) string {
	var out strings.Builder
	for _, r := range text {
		if !Invisible(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
