package tensor

import (
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/offband-format/offband/internal/mem"
)

// Kind is a family of dtypes.
type Kind uint8

// The kinds. The zero Kind is that of the zero DType, which is invalid.
const (
	KindBool Kind = iota + 1
	KindInt
	KindUint
	KindFloat // bfloat16 and the float8 types too
	KindComplex
	KindDatetime
	KindTimedelta
	KindBytes
	KindUnicode
	KindVoid
	KindRecord
)

// letters and kindNames are indexed by Kind.
const letters = "?biufcMmSUVV"

var kindNames = [...]string{"invalid", "bool", "int", "uint", "float", "complex", "datetime", "timedelta", "bytes", "str", "void", "record"}

func (k Kind) String() string {
	if int(k) >= len(kindNames) {
		k = 0
	}
	return kindNames[k]
}

// A DType is the type of a tensor's elements, as in numpy. DTypes other than
// records can be compared with ==.
type DType struct {
	kind    Kind
	big     bool
	variant uint8 // a float's place in floatNames, or a time's in units
	size    int32
	step    int32 // how many units one count of a time stands for
	record  *record
}

// The variants of floats. Zero is numpy's own float of that size.
const (
	bfloat16 = iota + 1
	e4m3fn
	e4m3fnuz
	e5m2
	e5m2fnuz
	e8m0fnu
)

var floatNames = [...]string{"", "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"}

// The numeric dtypes, little-endian. [ParseDType] gives the others.
var (
	Bool           = DType{kind: KindBool, size: 1}
	Int8           = DType{kind: KindInt, size: 1}
	Int16          = DType{kind: KindInt, size: 2}
	Int32          = DType{kind: KindInt, size: 4}
	Int64          = DType{kind: KindInt, size: 8}
	Uint8          = DType{kind: KindUint, size: 1}
	Uint16         = DType{kind: KindUint, size: 2}
	Uint32         = DType{kind: KindUint, size: 4}
	Uint64         = DType{kind: KindUint, size: 8}
	Float16        = DType{kind: KindFloat, size: 2}
	Float32        = DType{kind: KindFloat, size: 4}
	Float64        = DType{kind: KindFloat, size: 8}
	Complex64      = DType{kind: KindComplex, size: 8}
	Complex128     = DType{kind: KindComplex, size: 16}
	BFloat16       = DType{kind: KindFloat, size: 2, variant: bfloat16}
	Float8E4M3FN   = DType{kind: KindFloat, size: 1, variant: e4m3fn}
	Float8E4M3FNUZ = DType{kind: KindFloat, size: 1, variant: e4m3fnuz}
	Float8E5M2     = DType{kind: KindFloat, size: 1, variant: e5m2}
	Float8E5M2FNUZ = DType{kind: KindFloat, size: 1, variant: e5m2fnuz}
	Float8E8M0FNU  = DType{kind: KindFloat, size: 1, variant: e8m0fnu}
)

// spellings spares the common dtypes a trip through strconv.
var spellings = func() (table [KindComplex + 1][33]string) {
	for kind, sizes := range map[Kind][]int32{
		KindBool: {1}, KindInt: {1, 2, 4, 8}, KindUint: {1, 2, 4, 8}, KindFloat: {2, 4, 8, 16}, KindComplex: {8, 16, 32},
	} {
		for _, size := range sizes {
			table[kind][size] = DType{kind: kind, size: size}.spell()
		}
	}
	return table
}()

// ParseDType reads a dtype as numpy's dtype.str spells it, such as "<f4",
// "|b1", ">U12" or "<M8[ns]", or one of the names "bfloat16" and "float8_...".
func ParseDType(s string) (DType, error) {
	if d, ok := parseDType(s); ok {
		return d, nil
	}
	// The clone lets callers keep s on the stack or in a mapping.
	return DType{}, fmt.Errorf("unknown dtype %.64q", strings.Clone(s))
}

func parseDType(s string) (DType, bool) {
	if len(s) < 3 {
		return DType{}, false
	}
	if s[0] == 'b' || s[0] == 'f' {
		for _, d := range [...]DType{BFloat16, Float8E4M3FN, Float8E4M3FNUZ, Float8E5M2, Float8E5M2FNUZ, Float8E8M0FNU} {
			if s == floatNames[d.variant] {
				return d, true
			}
		}
		return DType{}, false
	}
	size, rest, ok := cutNumber(s[2:])
	d := DType{kind: Kind(strings.IndexByte(letters[1:], s[1]) + 1), size: size, big: s[0] == '>'}
	switch d.kind {
	case 0:
		ok = false
	case KindBytes, KindVoid:
	case KindUnicode:
		ok, d.size = ok && size <= math.MaxInt32/4, size*4
	case KindDatetime, KindTimedelta:
		ok = ok && size == 8 && d.setUnit(rest)
		rest = ""
	default:
		ok = ok && size <= 32 && spellings[d.kind][size] != ""
	}
	return d, ok && rest == "" && s[0] == d.orderMark()
}

// cutNumber reads a number below 2^31, without leading zeros, from the start of s.
func cutNumber(s string) (n int32, rest string, ok bool) {
	var x int64
	i := 0
	for ; i < len(s) && '0' <= s[i] && s[i] <= '9' && x <= math.MaxInt32; i++ {
		x = x*10 + int64(s[i]-'0')
	}
	return int32(x), s[i:], x <= math.MaxInt32 && (i == 1 || i > 1 && s[0] != '0')
}

// Element is a Go type that a tensor's memory can be seen as. It includes
// [F16], [BF16], the F8 types, and time.Duration for timedelta64[ns].
type Element interface {
	~bool | ~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 |
		~float32 | ~float64 | ~complex64 | ~complex128
}

// DTypeOf returns the dtype of T in the host's byte order. The exception is
// [BF16], whose dtype is little-endian everywhere.
func DTypeOf[T Element]() DType {
	d, _ := DTypeFor(reflect.TypeFor[T]())
	return d
}

// DTypeFor is [DTypeOf] for a type known only at run time. It reports false if
// t is not an [Element].
func DTypeFor(t reflect.Type) (DType, bool) {
	d := DType{size: int32(t.Size())}
	switch k := t.Kind(); {
	case k == reflect.Bool:
		d = Bool
	case t == reflect.TypeFor[time.Duration]():
		d = DType{kind: KindTimedelta, size: 8, variant: nanoseconds, step: 1}
	case reflect.Int <= k && k <= reflect.Int64:
		d.kind = KindInt
	case reflect.Uint <= k && k <= reflect.Uint64:
		d.kind = KindUint
		if small, ok := smallFloats[t]; ok {
			d = small
		}
	case k == reflect.Float32 || k == reflect.Float64:
		d.kind = KindFloat
	case k == reflect.Complex64 || k == reflect.Complex128:
		d.kind = KindComplex
	default:
		return DType{}, false
	}
	return d.WithByteOrder(!mem.LittleEndian), true
}

// Kind returns d's family.
func (d DType) Kind() Kind { return d.kind }

// Size returns the number of bytes in one element.
func (d DType) Size() int { return int(d.size) }

// BigEndian reports whether the most significant byte comes first. It is false
// where byte order means nothing, and for records, whose fields each have theirs.
func (d DType) BigEndian() bool { return d.big }

// WithByteOrder returns d, big-endian or little-endian. Records, bfloat16 and
// dtypes without a byte order come back unchanged.
func (d DType) WithByteOrder(bigEndian bool) DType {
	d.big = bigEndian && d.word() > 1 && d != BFloat16
	return d
}

// word returns the size of the pieces whose bytes the byte order arranges.
func (d DType) word() int {
	switch d.kind {
	case KindBytes, KindVoid, KindRecord:
		return 1
	case KindUnicode:
		return 4
	case KindComplex:
		return d.Size() / 2
	}
	return d.Size()
}

// native reports whether d's byte order is the host's.
func (d DType) native() bool { return d.word() == 1 || d.big != mem.LittleEndian }

func (d DType) orderMark() byte {
	switch {
	case d.word() == 1:
		return '|'
	case d.big:
		return '>'
	}
	return '<'
}

// String returns the spelling that [ParseDType] reads. A record has none, and
// gives its Name.
func (d DType) String() string {
	switch {
	case d.kind == 0, d.kind == KindRecord, d.kind == KindFloat && d.variant != 0:
		return d.Name()
	case d.kind <= KindComplex && !d.big:
		return spellings[d.kind][d.size]
	}
	return d.spell()
}

func (d DType) spell() string {
	n := d.Size()
	if d.kind == KindUnicode {
		n /= 4
	}
	return string([]byte{d.orderMark(), letters[d.kind]}) + strconv.Itoa(n) + d.unitSuffix()
}

// Name returns a name for people, without the byte order: "float32",
// "datetime64[ns]", "str[12]", "{x float32, y int8[3]}".
func (d DType) Name() string {
	switch d.kind {
	case 0, KindBool:
		return d.kind.String()
	case KindRecord:
		return d.record.name()
	case KindBytes, KindUnicode, KindVoid:
		return d.kind.String() + "[" + strconv.Itoa(d.Size()/d.word()) + "]"
	case KindFloat:
		if d.variant != 0 {
			return floatNames[d.variant]
		}
	}
	return d.kind.String() + strconv.Itoa(8*d.Size()) + d.unitSuffix()
}

// Equal reports whether d and e are the same dtype, byte order included.
func (d DType) Equal(e DType) bool {
	return d == e || d.record != nil && e.record != nil && d.size == e.size && d.record.equal(e.record)
}
