package format

import (
	"math"
	"unicode/utf8"

	"github.com/offband-format/offband/internal/mem"
)

// A payload reads the descriptor inside an ext. After its first error it gives
// zero values, so that a descriptor can be read with one check at the end.
type payload struct {
	rest []byte
	item Item
	err  error
}

func (p *payload) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

// peek returns the type of the next item.
func (p *payload) peek() Type {
	if _, err := p.item.Read(p.rest); err != nil {
		p.fail(err)
	}
	return p.item.Type
}

func (p *payload) next(want Type, what string) bool {
	if p.err == nil {
		p.rest, p.err = p.item.Read(p.rest)
	}
	if p.err == nil && p.item.Type != want {
		p.err = Corrupt("a descriptor lacks %s", what)
	}
	if p.err != nil {
		p.item = Item{}
	}
	return p.err == nil
}

// takeSmall passes over the next byte and returns what it has above first, if
// that is below limit. Most items of a descriptor have such a head.
func (p *payload) takeSmall(first, limit byte) (int, bool) {
	if len(p.rest) == 0 || p.rest[0]-first >= limit || p.err != nil {
		return 0, false
	}
	n := p.rest[0] - first
	p.rest = p.rest[1:]
	return int(n), true
}

func (p *payload) array() int {
	if len(p.rest) > 0 && int(p.rest[0]&0x0f) < len(p.rest) {
		if n, ok := p.takeSmall(0x90, 16); ok {
			return n
		}
	}
	p.next(Array, "an array")
	return int(p.item.Bits)
}

// arrayOf reads the head of an array that must have n items.
func (p *payload) arrayOf(n int) { p.expectItems(p.array(), n) }

func (p *payload) expectItems(got, want int) {
	if got != want && p.err == nil {
		p.err = Corrupt("a descriptor has %d items, not %d", got, want)
	}
}

func (p *payload) size() int {
	if n, ok := p.takeSmall(0, 128); ok {
		return n
	}
	if b := p.rest; len(b) > 2 && p.err == nil && (b[0] == 0xcd || (b[0] == 0xd1 && b[1] < 0x80)) { // 16 bits
		p.rest = b[3:]
		return int(b[1])<<8 | int(b[2])
	}
	if p.next(Int, "a size") && p.item.Bits > math.MaxInt {
		p.fail(Corrupt("size %d is out of range", int64(p.item.Bits)))
		return 0
	}
	return int(p.item.Bits)
}

func (p *payload) flag() bool { return p.next(Bool, "a bool") && p.item.Bits != 0 }

// word returns a str that shares the payload's memory.
func (p *payload) word() string {
	if p.next(Str, "a str") && !utf8.Valid(p.item.Data) {
		p.fail(ErrUTF8)
	}
	return mem.String(p.item.Data)
}

// takeWord passes over the next item if it is that short str.
func (p *payload) takeWord(word string) bool {
	n := len(word)
	if n >= min(32, len(p.rest)) || p.rest[0] != 0xa0|byte(n) || p.err != nil {
		return false
	}
	for i := range n {
		if p.rest[1+i] != word[i] {
			return false
		}
	}
	p.rest = p.rest[1+n:]
	return true
}

func (p *payload) end() error {
	if len(p.rest) != 0 && p.err == nil {
		return Corrupt("%d bytes follow a descriptor", len(p.rest))
	}
	return p.err
}

// ErrUTF8 is the [ErrCorrupt] for a str that is not UTF-8.
var ErrUTF8 = Corrupt("a str is not valid UTF-8")
