package tensor

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/offband-format/offband/internal/fault"
	"github.com/offband-format/offband/internal/mem"
)

// Strings returns the elements of a tensor of fixed-width text or bytes, in C
// order and without their padding.
func Strings(t *Tensor) ([]string, error) {
	if t == nil {
		return nil, errNil
	}
	switch t.dtype.kind {
	case KindUnicode:
		return collect(t, decodeUTF32)
	case KindBytes:
		return collect(t, func(b []byte) (string, error) { return string(unpadded(b)), nil })
	}
	return nil, fault.Mismatch("%s does not hold strings", t.dtype.Name())
}

func unpadded(b []byte) []byte { return bytes.TrimRight(b, "\x00") }

// decodeUTF32 reads padded text in the host's byte order.
func decodeUTF32(b []byte) (string, error) {
	b = b[:(len(unpadded(b))+3)&^3]
	text := make([]byte, 0, len(b)/4)
	for ; len(b) > 0; b = b[4:] {
		c := binary.NativeEndian.Uint32(b)
		if !utf8.ValidRune(rune(c)) {
			return "", fault.Mismatch("U+%04X is not a character that UTF-8 can hold", c)
		}
		text = utf8.AppendRune(text, rune(c))
	}
	return mem.String(text), nil
}

// FromStrings returns a new tensor of numpy's fixed-width text, as wide as the
// longest string and shaped as by [New]. A string that is not UTF-8, or that
// ends in NUL, would not come back the same and is an error.
func FromStrings(items []string, shape ...int) (*Tensor, error) {
	width := 1
	for i, s := range items {
		if !utf8.ValidString(s) || strings.HasSuffix(s, "\x00") {
			return nil, fault.Mismatch("element %d: %.64q is not UTF-8, or ends in NUL", i, s)
		}
		width = max(width, utf8.RuneCountInString(s))
	}
	if width > math.MaxInt32/4 || len(items) > math.MaxInt/4/width {
		return nil, fault.Mismatch("%d strings of %d characters are too large", len(items), width)
	}
	text := make([]rune, len(items)*width)
	for i, s := range items {
		copy(text[i*width:], []rune(s))
	}
	if shape == nil {
		shape = []int{len(items)}
	}
	d := DType{kind: KindUnicode, size: int32(4 * width), big: !mem.LittleEndian}
	return FromBytes(mem.Bytes(text), d, slices.Clone(shape), C)
}
