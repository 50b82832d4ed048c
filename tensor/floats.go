package tensor

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"reflect"

	"github.com/x448/float16"

	"github.com/offband-format/offband/internal/mem"
)

// The small floats hold their bits, so a Go conversion such as float32(x) is
// wrong: use the Float32 methods, and [Round] for the way back.
type (
	// F16 is an IEEE 754 binary16.
	F16 uint16
	// BF16 is a bfloat16, the top half of a float32. Its dtype has no big-endian
	// form, so it lies in memory low byte first on every host.
	BF16 uint16
	// F8E4M3FN is a float8 with 4 bits of exponent and no infinity.
	F8E4M3FN uint8
	// F8E4M3FNUZ is a float8 with 4 bits of exponent, no infinity and no negative zero.
	F8E4M3FNUZ uint8
	// F8E5M2 is a float8 with 5 bits of exponent, the top half of an F16.
	F8E5M2 uint8
	// F8E5M2FNUZ is a float8 with 5 bits of exponent, no infinity and no negative zero.
	F8E5M2FNUZ uint8
	// F8E8M0FNU is a power of two from 2^-127 to 2^127, or NaN.
	F8E8M0FNU uint8
)

// SmallFloat is a float of fewer than 32 bits.
type SmallFloat interface {
	F16 | BF16 | F8E4M3FN | F8E4M3FNUZ | F8E5M2 | F8E5M2FNUZ | F8E8M0FNU
	Float32() float32
}

var smallFloats = map[reflect.Type]DType{
	reflect.TypeFor[F16]():        Float16,
	reflect.TypeFor[BF16]():       BFloat16,
	reflect.TypeFor[F8E4M3FN]():   Float8E4M3FN,
	reflect.TypeFor[F8E4M3FNUZ](): Float8E4M3FNUZ,
	reflect.TypeFor[F8E5M2]():     Float8E5M2,
	reflect.TypeFor[F8E5M2FNUZ](): Float8E5M2FNUZ,
	reflect.TypeFor[F8E8M0FNU]():  Float8E8M0FNU,
}

// Round returns the T nearest to f, ties to even, as numpy and ml_dtypes do. A
// number out of range becomes an infinity, or NaN if T has none.
func Round[T SmallFloat](f float32) T {
	var x T
	switch any(x).(type) {
	case F16:
		return T(roundF16(f))
	case BF16:
		return T(roundBF16(f))
	}
	return T(round8(DTypeOf[T]().variant, f))
}

// Float32 returns x exactly.
func (x F16) Float32() float32 {
	if x&0x7fff > 0x7c00 { // the library would make a signalling NaN quiet
		return math.Float32frombits(uint32(x&0x8000)<<16 | 0x7f800000 | uint32(x&0x3ff)<<13)
	}
	return float16.Frombits(uint16(x)).Float32()
}

func roundF16(f float32) F16 {
	if f != f {
		nan, _ := float16.FromNaN32ps(f)
		return F16(nan)
	}
	return F16(float16.Fromfloat32(f))
}

// Float32 returns x exactly.
func (x BF16) Float32() float32 { return math.Float32frombits(uint32(little16(uint16(x))) << 16) }

func roundBF16(f float32) BF16 {
	b := math.Float32bits(f)
	if f != f {
		b = b&(1<<31) | 0x7fc00000
	}
	return BF16(little16(uint16((b + 0x7fff + b>>16&1) >> 16)))
}

func little16(x uint16) uint16 {
	if mem.LittleEndian {
		return x
	}
	return bits.ReverseBytes16(x)
}

// Float32 returns x exactly.
func (x F8E4M3FN) Float32() float32 { return float8Values[e4m3fn][x] }

// Float32 returns x exactly.
func (x F8E4M3FNUZ) Float32() float32 { return float8Values[e4m3fnuz][x] }

// Float32 returns x exactly.
func (x F8E5M2) Float32() float32 { return float8Values[e5m2][x] }

// Float32 returns x exactly.
func (x F8E5M2FNUZ) Float32() float32 { return float8Values[e5m2fnuz][x] }

// Float32 returns x exactly.
func (x F8E8M0FNU) Float32() float32 { return float8Values[e8m0fnu][x] }

func (x F16) String() string        { return fmt.Sprint(x.Float32()) }
func (x BF16) String() string       { return fmt.Sprint(x.Float32()) }
func (x F8E4M3FN) String() string   { return fmt.Sprint(x.Float32()) }
func (x F8E4M3FNUZ) String() string { return fmt.Sprint(x.Float32()) }
func (x F8E5M2) String() string     { return fmt.Sprint(x.Float32()) }
func (x F8E5M2FNUZ) String() string { return fmt.Sprint(x.Float32()) }
func (x F8E8M0FNU) String() string  { return fmt.Sprint(x.Float32()) }

// A float8Format describes a signed float8 by the codes of its positive half.
// Where nan is 0x80, that is the only NaN and there is no negative zero.
type float8Format struct {
	fraction, bias         int
	largest, overflow, nan uint8
}

var float8Formats = [...]float8Format{
	e4m3fn:   {fraction: 3, bias: 7, largest: 0x7e, overflow: 0x7f, nan: 0x7f},
	e4m3fnuz: {fraction: 3, bias: 8, largest: 0x7f, overflow: 0x80, nan: 0x80},
	e5m2:     {fraction: 2, bias: 15, largest: 0x7b, overflow: 0x7c, nan: 0x7e},
	e5m2fnuz: {fraction: 2, bias: 16, largest: 0x7f, overflow: 0x80, nan: 0x80},
}

var float8Values = func() (table [e8m0fnu + 1][256]float32) {
	for variant := e4m3fn; variant <= e8m0fnu; variant++ {
		for code := range 256 {
			table[variant][code] = widen8(variant, uint8(code))
		}
	}
	return table
}()

func widen8(variant int, code uint8) float32 {
	const nan, infinity = 0x7fc00000, 0x7f800000
	if variant == e8m0fnu {
		if code == 0xff {
			return math.Float32frombits(nan)
		}
		return float32(math.Ldexp(1, int(code)-127))
	}
	f, sign, size := float8Formats[variant], uint32(code&0x80)<<24, code&0x7f
	switch {
	case size == f.overflow && f.overflow != f.nan:
		return math.Float32frombits(sign | infinity)
	case size > f.largest || code == f.nan:
		return math.Float32frombits(sign | nan)
	}
	exponent := max(int(size)>>f.fraction, 1)
	x := math.Ldexp(float64(int(size)-(exponent-1)<<f.fraction), exponent-f.bias-f.fraction)
	return math.Float32frombits(sign | math.Float32bits(float32(x)))
}

func round8(variant uint8, x float32) uint8 {
	b := math.Float32bits(x)
	if variant == e8m0fnu {
		switch {
		case !(x > 0):
			return 0xff
		case b < 3<<21: // below 1.5 times the least
			return 0
		}
		return uint8(min((b+1<<22)>>23, 0xff))
	}
	f, sign := &float8Formats[variant], uint8(b>>24)&0x80
	if x != x {
		return sign | f.nan
	}
	// Count steps of the spacing at x's exponent; subnormals share the lowest spacing.
	exponent := max(int(b>>23&0xff)-127+f.bias, 1)
	perStep := math.Float64frombits(uint64(1023+f.bias+f.fraction-exponent) << 52)
	code := math.RoundToEven(math.Abs(float64(x))*perStep) + float64((exponent-1)<<f.fraction)
	switch {
	case code > float64(f.largest):
		return sign | f.overflow
	case code == 0 && f.nan == 0x80:
		return 0
	}
	return sign | uint8(code)
}

// roundToOdd narrows x so that rounding it again, to fewer bits, gives what
// rounding x directly would.
func roundToOdd(x float64) float32 {
	f := float32(x)
	if float64(f) == x || x != x {
		return f
	}
	b := math.Float32bits(f)
	if math.Abs(float64(f)) > math.Abs(x) {
		b--
	}
	return math.Float32frombits(b | 1)
}

// extended returns the float64 nearest to an x87 80-bit float in the host's byte
// order, and whether it is in range.
func extended(b []byte) (float64, bool) {
	fraction, top := binary.NativeEndian.Uint64(b), binary.NativeEndian.Uint64(b[8:])
	if !mem.LittleEndian {
		fraction, top = top, fraction
	}
	sign, exponent := 1-float64(top>>14&2), int(top&0x7fff)
	switch {
	case exponent == 0x7fff && fraction == 1<<63:
		return math.Inf(int(sign)), true
	case exponent == 0x7fff, exponent != 0 && fraction < 1<<63:
		return math.NaN(), true
	case -1022 <= exponent-16383 && exponent-16383 < 1023:
		return sign * math.Ldexp(float64(fraction), exponent-16383-63), true
	}
	x := new(big.Float).SetUint64(fraction)
	f, _ := x.SetMantExp(x, exponent-16383-63).Float64()
	return math.Copysign(f, sign), !math.IsInf(f, 0)
}
