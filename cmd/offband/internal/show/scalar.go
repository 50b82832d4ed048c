package show

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// Python refuses to parse an integer of more than 4,300 digits, as the time
// that it takes is quadratic.
const maxDecimalBits = 14_280

// isScalar reports whether x is sure to print on one line.
func isScalar(x any) bool {
	switch x.(type) {
	case nil, bool, int64, uint64, float64, string, []byte, value.Scalar:
		return true
	}
	return false
}

// scalar prints x if it has no parts, and reports whether it did.
func (p *printer) scalar(x any) bool {
	switch x := x.(type) {
	case nil, value.NA, value.NaT:
		p.raw("null")
	case bool:
		p.buf = strconv.AppendBool(p.buf, x)
	case int64:
		p.int(x)
	case uint64:
		p.uint(x)
	case float64:
		p.float(x)
	case string:
		p.text(x)
	case []byte:
		p.cheaply(int64(len(x)), func() { p.bytes(x) })
	case complex128:
		g := p.begin("[", false)
		for _, part := range [...]float64{real(x), imag(x)} {
			g.next()
			g.float(part)
		}
		g.end("]")
	case *big.Int:
		if x.BitLen() > maxDecimalBits {
			p.text(fmt.Sprintf("%#x", x))
		} else {
			p.buf = x.Append(p.buf, 10)
		}
	default:
		text, ok := spell(x)
		if ok {
			p.text(text)
		}
		return ok
	}
	return true
}

// spell returns the usual text of the scalars that have one.
func spell(x any) (string, bool) {
	switch x := x.(type) {
	case value.Decimal:
		return string(x), true
	case uuid.UUID, value.Date, value.Time, value.DateTime, tensor.DType:
		return x.(fmt.Stringer).String(), true
	case time.Time:
		if _, offset := x.Zone(); offset%60 != 0 {
			return x.Format(wallClock + "Z07:00:00"), true
		}
		return x.Format(time.RFC3339Nano), true
	case time.Duration:
		return isoDuration(x), true
	case value.Timestamp:
		if x.Zone == nil {
			return x.Instant().UTC().Format(wallClock), true
		}
		return spell(x.Instant())
	case value.Timedelta:
		d, err := x.Duration()
		return isoDuration(d), err == nil
	case value.Zone:
		if x.Key != "" {
			return x.Key, true
		}
		return strings.TrimPrefix(value.Time{Zone: &x}.String(), "00:00:00"), true
	case *value.Zone:
		if x != nil {
			return spell(*x)
		}
	}
	return "", false
}

const wallClock = "2006-01-02T15:04:05.999999999"

func isoDuration(d time.Duration) string {
	sign, nanos := "", uint64(d)
	if d < 0 {
		sign, nanos = "-", -nanos
	}
	return fmt.Sprintf("%sPT%d%sS", sign, nanos/1e9, strings.TrimRight(fmt.Sprintf(".%09d", nanos%1e9), ".0"))
}

func (p *printer) int(x int64)   { p.buf = strconv.AppendInt(p.buf, x, 10) }
func (p *printer) uint(x uint64) { p.buf = strconv.AppendUint(p.buf, x, 10) }

// float prints x as Python's repr does, so that it reads back as a float.
func (p *printer) float(x float64) {
	switch size := math.Abs(x); {
	case x != x:
		p.raw(`"NaN"`)
	case math.IsInf(x, 1):
		p.raw(`"Infinity"`)
	case math.IsInf(x, -1):
		p.raw(`"-Infinity"`)
	case size >= 1e16 || size < 1e-4 && size != 0:
		p.buf = strconv.AppendFloat(p.buf, x, 'e', -1, 64)
	default:
		if p.buf = strconv.AppendFloat(p.buf, x, 'f', -1, 64); x == math.Trunc(x) {
			p.raw(".0")
		}
	}
}

func (p *printer) bytes(b []byte) {
	p.raw(`"`)
	for part := range slices.Chunk(b, 3<<14) {
		if p.buf = base64.StdEncoding.AppendEncode(p.buf, part); !p.more() {
			break
		}
	}
	p.raw(`"`)
}

// text prints a string. Unlike encoding/json it escapes all that a terminal
// might act on, and loses nothing of a string that is not UTF-8.
func (p *printer) text(s string) { p.cheaply(int64(len(s)), func() { p.quoted(s) }) }

func (p *printer) quoted(s string) {
	p.raw(`"`)
	for len(s) > 0 && p.more() {
		n, limit := 0, min(len(s), chunk)
		for n < limit && ' ' <= s[n] && s[n] <= '~' && s[n] != '"' && s[n] != '\\' {
			n++
		}
		if p.raw(s[:n]); n < limit {
			n += p.character(s[n:])
		}
		s = s[n:]
	}
	p.raw(`"`)
}

// character prints the start of s, and returns how many bytes that was.
func (p *printer) character(s string) int {
	c, n := utf8.DecodeRuneInString(s)
	switch short := strings.IndexByte("\"\\\n\r\t", s[0]); {
	case short >= 0:
		p.buf = append(p.buf, '\\', `"\nrt`[short])
		return 1
	case c == utf8.RuneError && n == 1:
		c = 0xdc00 | rune(s[0]) // as Python's surrogateescape
		if len(s) >= 3 && s[0] == 0xed && s[1]&0xe0 == 0xa0 && s[2]&0xc0 == 0x80 {
			c, n = 0xd000|rune(s[1]&0x3f)<<6|rune(s[2]&0x3f), 3 // a lone surrogate, as pickle stores it
		}
	case strconv.IsGraphic(c):
		p.raw(s[:n])
		return n
	case c > 0xffff:
		var high rune
		high, c = utf16.EncodeRune(c)
		p.escape(high)
	}
	p.escape(c)
	return n
}

func (p *printer) escape(c rune) {
	const digits = "0123456789abcdef"
	p.buf = append(p.buf, '\\', 'u', digits[c>>12], digits[c>>8&15], digits[c>>4&15], digits[c&15])
}

// unquote returns what a JSON string holds, and other JSON as it is.
func unquote(text string) string {
	var s string
	if strings.HasPrefix(text, `"`) && json.Unmarshal([]byte(text), &s) == nil {
		return s
	}
	return text
}
