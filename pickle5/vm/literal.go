package vm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/pickle5/internal/op"
)

// binaryInt reads little-endian two's complement.
func (m *Machine) binaryInt(b []byte) any {
	if len(b) <= 8 {
		var n int64
		for i, c := range b {
			n |= int64(c) << (8 * i)
		}
		spare := 64 - 8*len(b)
		return m.newInt(n << spare >> spare)
	}
	digits := slices.Clone(b)
	slices.Reverse(digits)
	n := new(big.Int).SetBytes(digits)
	if digits[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), 8*uint(len(b))))
	}
	return narrow(n)
}

func narrow(n *big.Int) any {
	switch {
	case n.IsInt64():
		return n.Int64()
	case n.IsUint64():
		return n.Uint64()
	}
	return n
}

// nan has the bits of Python's, which Go's does not.
var nan = math.Float64frombits(0x7ff8 << 48)

// Decimal text takes more than linear time to convert. Python stops at 4,300 digits.
const maxDigits = 20_000

func (m *Machine) textInt(line []byte, code byte) any {
	line = bytes.TrimSpace(line)
	if code == op.Long {
		line = bytes.TrimSuffix(line, []byte("L"))
	} else if len(line) == 2 && line[0] == '0' && (line[1] == '0' || line[1] == '1') {
		return line[1] == '1'
	}
	if len(line) > maxDigits {
		m.Fail(fmt.Errorf("%w: an integer has more than %d digits", format.ErrLimit, maxDigits))
	}
	if n, err := strconv.ParseInt(string(line), 0, 64); err == nil {
		return m.newInt(n)
	}
	n, ok := new(big.Int).SetString(string(line), 0)
	if !ok {
		m.failf("%.40q is not an integer", line)
	}
	return narrow(n)
}

func (m *Machine) textFloat(line []byte) any {
	f, err := strconv.ParseFloat(string(bytes.TrimSpace(line)), 64)
	if err != nil {
		m.failf("%.40q is not a float", line)
	}
	if math.IsNaN(f) {
		return nan
	}
	return floatKind.box(m.floats.put(f))
}

func (m *Machine) textIndex(line []byte) uint64 {
	i, err := strconv.ParseUint(string(bytes.TrimSpace(line)), 10, 63)
	if err != nil {
		m.failf("%.40q is not a memo index", line)
	}
	return i
}

func (m *Machine) textGlobal() *Global {
	module, name := m.line(), m.line()
	if !utf8.Valid(module) || !utf8.Valid(name) {
		m.failf("the name of a global is not text")
	}
	if bytes.HasSuffix(module, []byte("\r")) {
		m.Fail(errors.New(`the pickle was saved in text mode, which changed "\n" to "\r\n"`))
	}
	return m.Global(string(module), string(name))
}

func (m *Machine) unicode(b []byte) any {
	if !op.IsText(mem.String(b)) {
		m.failf("a string is not valid UTF-8")
	}
	return m.newString(b)
}

// shortString is unicode, but copies and checks a few bytes of ASCII as one block.
func (m *Machine) shortString(b []byte) any {
	const block, highBits = 16, 0x8080808080808080
	from, to := m.data[m.pos-len(b):], m.text.chunk[m.text.used:]
	if len(b) > block || len(from) < block || len(to) < block {
		return m.unicode(b)
	}
	low, high := binary.LittleEndian.Uint64(from), binary.LittleEndian.Uint64(from[8:])
	if low&(1<<(8*min(len(b), 8))-1)&highBits != 0 || high&(1<<(8*max(len(b)-8, 0))-1)&highBits != 0 {
		return m.unicode(b)
	}
	binary.LittleEndian.PutUint64(to, low)
	binary.LittleEndian.PutUint64(to[8:], high)
	m.text.used += len(b)
	return stringKind.box(m.strings.put(mem.String(to[:len(b)])))
}

// escapedUnicode reads Python's raw-unicode-escape: Latin-1 with \u and \U.
func (m *Machine) escapedUnicode(line []byte) any {
	out := make([]byte, 0, 64)
	for i := 0; i < len(line); i++ {
		r := rune(line[i])
		if r == '\\' && i+1 < len(line) {
			i++
			switch line[i] {
			case 'u':
				r, i = m.hex(line[i+1:], 4), i+4
			case 'U':
				r, i = m.hex(line[i+1:], 8), i+8
			default:
				out, r = append(out, '\\'), rune(line[i])
			}
		}
		if utf16.IsSurrogate(r) {
			out = append(out, 0xed, 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	return m.newString(out)
}

func (m *Machine) hex(b []byte, digits int) rune {
	b = b[:min(digits, len(b))]
	n, err := strconv.ParseUint(string(b), 16, 32)
	if err != nil || len(b) < digits || n > utf8.MaxRune {
		m.failf("a string has the bad escape %q", b)
	}
	return rune(n)
}

// oldString reads a Python 2 str, which served for both text and bytes.
func (m *Machine) oldString(b []byte) any {
	if utf8.Valid(b) {
		return m.newString(b)
	}
	return m.newBytes(b)
}

// quotedString reads the repr of a Python 2 str.
func (m *Machine) quotedString(line []byte) any {
	line = bytes.TrimSuffix(line, []byte("\r"))
	n := len(line) - 1
	if n < 1 || line[0] != line[n] || line[0] != '\'' && line[0] != '"' {
		m.failf("a string is not in quotes")
	}
	line = line[1:n]
	out := make([]byte, 0, len(line))
	for i := 0; i < len(line); i++ {
		if line[i] != '\\' {
			out = append(out, line[i])
			continue
		}
		if i++; i == len(line) {
			m.failf("a string ends in a backslash")
		}
		const escapes, meanings = `\'"abfnrtv`, "\\'\"\a\b\f\n\r\t\v"
		switch c, simple := line[i], strings.IndexByte(escapes, line[i]); {
		case simple >= 0:
			out = append(out, meanings[simple])
		case c == 'x':
			out, i = append(out, byte(m.hex(line[i+1:], 2))), i+2
		case c&^7 == '0':
			c &= 7
			for end := min(i+3, len(line)); i+1 < end && line[i+1]&^7 == '0'; i++ {
				c = c<<3 | line[i+1]&7
			}
			out = append(out, c)
		default:
			out = append(out, '\\', c)
		}
	}
	if utf8.Valid(out) {
		return m.newString(out)
	}
	return out
}
