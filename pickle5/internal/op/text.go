package op

import "unicode/utf8"

// IsText reports whether s is UTF-8 in which, as in Python, lone surrogates may stand.
func IsText(s string) bool { return utf8.ValidString(s) || onlySurrogates(s) }

func onlySurrogates(s string) bool {
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError && n == 1 {
			if n = 3; len(s) < n || s[0] != 0xed || s[1]&0xe0 != 0xa0 || s[2]&0xc0 != 0x80 {
				return false
			}
		}
		s = s[n:]
	}
	return true
}
