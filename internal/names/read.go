package names

import (
	"math"
	"time"

	"github.com/tinylib/msgp/msgp"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// A Source gives the parts of a leaf's value in order, wherever they are stored.
type Source interface {
	// Part returns the head of the next part. The Data of a str may be kept.
	Part() (*format.Item, error)
}

// Read reads the value under a leaf's name.
func Read(name string, src Source) (any, error) {
	p := parts{Source: src, name: name}
	x := p.leaf()
	return x, p.err
}

// ReadTime reads the value under the name "datetime" as an instant.
func ReadTime(src Source) (time.Time, error) {
	p := parts{Source: src, name: Datetime}
	c := p.clock()
	return c.instant(), p.err
}

// parts gives zero values after its first error.
type parts struct {
	Source
	name string
	err  error
}

func (p *parts) require(ok bool) {
	if !ok && p.err == nil {
		p.err = format.Corrupt("a malformed or out-of-range %s", p.name)
	}
}

var none format.Item

func (p *parts) any() *format.Item {
	if p.err != nil {
		return &none
	}
	it, err := p.Part()
	if p.err = err; err != nil {
		return &none
	}
	return it
}

func (p *parts) next(want format.Type) *format.Item {
	it := p.any()
	if p.require(it.Type == want); p.err != nil {
		return &none
	}
	return it
}

func (p *parts) list(n uint64)  { p.require(p.next(format.Array).Bits == n) }
func (p *parts) flag() bool     { return p.next(format.Bool).Bits != 0 }
func (p *parts) float() float64 { return math.Float64frombits(p.next(format.Float).Bits) }

func (p *parts) within(lo, hi int64) int64 {
	n := int64(p.next(format.Int).Bits)
	p.require(lo <= n && n <= hi)
	return n
}

func (p *parts) clock() (c clock) {
	it := p.any()
	if it.Type == format.Int {
		t := time.Unix(0, int64(it.Bits))
		return clock{seconds: t.Unix(), nanos: int64(t.Nanosecond()), zoned: true}
	}
	p.require(it.Type == format.Array && it.Bits == 4)
	c.seconds, c.nanos, c.fold = p.within(firstDay*day, (lastDay+1)*day-1), p.within(0, second-1), p.flag()
	c.zone, c.zoned = p.zone()
	return c
}

func (p *parts) zone() (zone value.Zone, zoned bool) {
	it := p.any()
	if it.Type == format.Nil {
		return zone, false
	}
	p.require(it.Type == format.Array && it.Bits == 3)
	return value.Zone{Offset: int(p.within(1-day, day-1)), Key: p.optionalText(), Label: p.optionalText()}, true
}

func (p *parts) optionalText() string {
	it := p.any()
	if it.Type == format.Nil {
		return ""
	}
	p.require(it.Type == format.Str && len(it.Data) > 0)
	return mem.String(it.Data)
}

func (p *parts) timedelta() any {
	p.list(2)
	seconds, nanos := p.within(-maxDeltaDays*day, (maxDeltaDays+1)*day-1), p.within(0, second-1)
	// The sum wraps if it overflows, and then no longer has the same seconds.
	d := seconds*second + nanos
	if whole := d / second; whole == seconds || (d < 0 && whole == seconds+1) {
		return time.Duration(d)
	}
	return value.Named{Name: "timedelta", Value: []any{seconds, nanos}}
}

// dtype spells the next value as MessagePack again, for the one dtype parser.
func (p *parts) dtype() tensor.DType {
	var b []byte
	for left := uint64(1); left > 0 && p.err == nil; left-- {
		switch it := p.any(); it.Type {
		case format.Array:
			b, left = msgp.AppendArrayHeader(b, uint32(it.Bits)), left+it.Bits
		case format.Str:
			b = msgp.AppendStringFromBytes(b, it.Data)
		case format.Int:
			b = msgp.AppendInt64(b, int64(it.Bits))
		case format.Bool:
			b = msgp.AppendBool(b, it.Bits != 0)
		default:
			p.require(it.Type == format.Nil)
			b = msgp.AppendNil(b)
		}
	}
	if p.err != nil {
		return tensor.DType{}
	}
	d, err := format.ParseDType(b)
	p.err = err
	return d
}
