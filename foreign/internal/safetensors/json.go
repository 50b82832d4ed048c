package safetensors

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/offband-format/offband/tensor"
)

// scanner reads the few shapes of JSON that a header has. Opening a file of 64
// tensors takes twice as long with encoding/json, or with goccy/go-json once that
// keeps their order. Escapes and unknown values are left to encoding/json. The
// first error sticks, and ends every loop.
type scanner struct {
	text string
	at   int
	err  error
}

func (s *scanner) fail(want string) {
	if s.err == nil {
		s.err = fmt.Errorf("the header is not valid: expected %s at byte %d", want, s.at+prefixSize)
	}
}

func (s *scanner) skipSpace() {
	for s.at < len(s.text) && s.text[s.at] <= ' ' && strings.IndexByte(" \t\r\n", s.text[s.at]) >= 0 {
		s.at++
	}
}

func (s *scanner) take(c byte) bool {
	s.skipSpace()
	if s.at < len(s.text) && s.text[s.at] == c {
		s.at++
		return true
	}
	return false
}

func (s *scanner) expect(c byte) {
	if !s.take(c) {
		s.fail(strconv.QuoteRune(rune(c)))
	}
}

// each calls item for each of the comma-separated items between two brackets.
func (s *scanner) each(open, end byte, item func()) {
	if s.expect(open); s.take(end) {
		return
	}
	for more := true; more && s.err == nil; more = s.take(',') {
		item()
	}
	s.expect(end)
}

func (s *scanner) object(member func(key string)) {
	s.each('{', '}', func() {
		key := s.string()
		if s.expect(':'); s.err == nil {
			member(key)
		}
	})
}

func (s *scanner) string() string {
	s.expect('"')
	start, escaped := s.at, false
	for i := start; s.err == nil && i < len(s.text) && s.text[i] >= ' '; i++ {
		switch s.text[i] {
		case '\\':
			escaped = true
			i++
		case '"':
			if s.at = i + 1; escaped {
				return s.unescape(s.text[start-1 : s.at])
			}
			return s.text[start:i]
		}
	}
	s.fail("a string")
	return ""
}

func (s *scanner) unescape(quoted string) (text string) {
	if json.Unmarshal([]byte(quoted), &text) != nil {
		s.fail("valid escapes in the string that ends")
	}
	return text
}

// sizes appends an array of whole numbers to dst.
func (s *scanner) sizes(dst []int) []int {
	limit := len(dst) + tensor.MaxRank
	s.each('[', ']', func() {
		s.skipSpace()
		end := s.at
		for end < len(s.text) && s.text[end]-'0' < 10 {
			end++
		}
		n, err := strconv.Atoi(s.text[s.at:end])
		if err != nil || len(dst) == limit {
			s.fail("at most 64 sizes that this machine can hold")
		}
		dst, s.at = append(dst, n), end
	})
	return dst
}

func (s *scanner) null() bool {
	s.skipSpace()
	found := strings.HasPrefix(s.text[s.at:], "null")
	if found {
		s.at += len("null")
	}
	return found
}

// skip passes over any value.
func (s *scanner) skip() {
	d := json.NewDecoder(strings.NewReader(s.text[s.at:]))
	if d.Decode(new(json.RawMessage)) != nil {
		s.fail("a value")
	}
	s.at += int(d.InputOffset())
}
