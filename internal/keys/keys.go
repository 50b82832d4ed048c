// Package keys compares the keys of dicts and sets as Python does: 1, 1.0 and
// true are one key, numpy's and decimals too, and tuples and frozen sets are equal if their items are.
// Other types are equal only to themselves, and NaN to nothing.
package keys

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"math"
	"math/big"
	"math/bits"
	"math/rand/v2"
	"reflect"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// A Comparer compares keys within limits. The zero value is ready to use.
type Comparer struct {
	Limits format.Limits
	// Budget, if not nil, pays for keys that are large or share their parts.
	Budget *format.Budget
	// Err is the first fault met. Once it is set, answers mean nothing.
	Err error

	// written, if not nil, gives the stand-in by which a reader will compare a Marshaler.
	written func(value.Marshaler) (any, error)
}

const (
	itemSize = 16
	shortKey = 256
)

// Equal reports whether a and b are one key.
func (c *Comparer) Equal(a, b any) bool { return c.equal(a, b, 0) }

// Seeds keep a pickle from choosing keys that collide.
var (
	seed       = maphash.MakeSeed()
	numberSeed = rand.Uint64()
)

func mix(x uint64) uint64 {
	hi, lo := bits.Mul64(x^numberSeed, 0x9e3779b97f4a7c15)
	hi, lo = bits.Mul64(hi^lo, 0xbf58476d1ce4e5b9)
	return hi ^ lo
}

// Check sets Err if k is of a type that cannot be a key.
func (c *Comparer) Check(k any) {
	switch k.(type) {
	case []any, value.Dict, value.OrderedDict, value.Set, *tensor.Tensor:
		c.fail(fmt.Errorf("a %T cannot be a key", k))
	}
}

// visit pays for looking at n parts of a key, which may be shared many times over.
func (c *Comparer) visit(n, depth int) bool {
	c.fail(c.Limits.CheckDepth(depth))
	if c.Budget != nil {
		c.fail(c.Budget.Spend(int64(n)))
	}
	return c.Err == nil
}

func (c *Comparer) fail(err error) {
	if c.Err == nil {
		c.Err = err
	}
}

// long pays for reading a long key. Short ones cost no more than their opcode.
func (c *Comparer) long(n int) {
	if n > shortKey {
		c.visit(n/8, 0)
	}
}

// hash agrees with equal. A key that equals nothing gets a random hash.
func (c *Comparer) hash(k any, depth int) uint64 {
	switch k := c.number(k).(type) {
	case nil:
		return mix(math.MaxUint64)
	case string:
		c.long(len(k))
		return maphash.String(seed, k)
	case int64:
		return mix(uint64(k))
	case []byte:
		c.long(len(k))
		return maphash.Bytes(seed, k)
	case *big.Int:
		c.long(k.BitLen() / 8)
		return maphash.Bytes(seed, mem.Bytes(k.Bits())) + uint64(k.Sign())<<32
	case value.Tuple:
		if !c.visit(itemSize*len(k), depth) {
			return 0
		}
		h := mix(uint64(len(k)))
		for _, x := range k {
			h = mix(h) + c.hash(x, depth+1)
		}
		return mix(h)
	case value.FrozenSet:
		if !c.visit(itemSize*len(k), depth) {
			return 0
		}
		var h uint64
		for _, x := range k {
			h += mix(c.hash(x, depth+1))
		}
		return mix(h)
	case value.Named:
		c.long(len(k.Name))
		return maphash.String(seed, k.Name) + c.hash(c.frozen(k.Value, depth), depth+1)
	case value.Scalar:
		c.long(len(k.Bytes))
		return maphash.Bytes(seed, k.Bytes) + maphash.String(seed, k.DType.String())
	default:
		if c.Check(k); c.comparable(reflect.ValueOf(k), depth) {
			return maphash.Comparable(seed, k)
		}
		return rand.Uint64()
	}
}

func (c *Comparer) equal(a, b any, depth int) bool {
	b = c.number(b)
	switch a := c.number(a).(type) {
	case nil:
		return b == nil
	case string:
		b, ok := b.(string)
		c.long(min(len(a), len(b)))
		return ok && a == b
	case int64:
		b, ok := b.(int64)
		return ok && a == b
	case []byte:
		b, ok := b.([]byte)
		c.long(min(len(a), len(b)))
		return ok && bytes.Equal(a, b)
	case *big.Int:
		b, ok := b.(*big.Int)
		c.long(a.BitLen() / 8)
		return ok && a.Cmp(b) == 0
	case value.Tuple:
		b, ok := b.(value.Tuple)
		if !ok || len(a) != len(b) {
			return false
		}
		for i := range a {
			if !c.visit(itemSize, depth) || !c.equal(a[i], b[i], depth+1) {
				return false
			}
		}
		return true
	case value.FrozenSet:
		b, ok := b.(value.FrozenSet)
		return ok && len(a) == len(b) && c.sameSet(a, b, depth)
	case value.Named:
		b, ok := b.(value.Named)
		return ok && c.equal(a.Name, b.Name, depth) && c.equal(c.frozen(a.Value, depth), c.frozen(b.Value, depth), depth+1)
	case value.Scalar:
		b, ok := b.(value.Scalar)
		return ok && a.DType.Equal(b.DType) && c.equal(a.Bytes, b.Bytes, depth)
	default:
		return reflect.TypeOf(a) == reflect.TypeOf(b) && c.comparable(reflect.ValueOf(a), depth) && a == b
	}
}

// comparable is v.Comparable within the limits: structs can share parts too.
func (c *Comparer) comparable(v reflect.Value, depth int) bool {
	switch v.Kind() {
	case reflect.String:
		c.long(v.Len())
	case reflect.Interface:
		return v.IsNil() || c.visit(4*itemSize, depth) && c.comparable(v.Elem(), depth+1)
	case reflect.Struct:
		for i := range v.NumField() {
			if !c.comparable(v.Field(i), depth) {
				return false
			}
		}
		return true
	}
	return v.Comparable()
}

func (c *Comparer) sameSet(a, b []any, depth int) bool {
	if !c.visit(itemSize*len(a), depth) {
		return false
	}
	ix, key := new(Index), func(i int) any { return a[i] }
	ix.Reserve(len(a))
	for i, k := range a {
		c.place(ix, k, i, key, depth+1)
	}
	for _, k := range b {
		if c.place(ix, k, -1, key, depth+1) < 0 {
			return false
		}
	}
	return true
}

// number pays for parsing a long key.
func (c *Comparer) number(x any) any {
	switch x := x.(type) {
	case value.Decimal:
		c.long(len(x))
	case value.Scalar:
		c.long(len(x.Bytes))
	}
	return number(x)
}

// number gives equal numbers one form: int64 or *big.Int if whole, else float64
// if real. Other values are returned as they are.
func number(x any) any {
	switch n := x.(type) {
	case bool:
		if n {
			return int64(1)
		}
		return int64(0)
	case uint64:
		return new(big.Int).SetUint64(n)
	case value.Scalar:
		return scalarNumber(n)
	case value.Decimal:
		return decimalNumber(n)
	case complex128:
		if imag(n) == 0 {
			return number(real(n))
		}
	case float64:
		switch {
		case n != math.Trunc(n) || math.IsInf(n, 0):
		case n >= math.MinInt64 && n < math.MaxInt64:
			return int64(n)
		default:
			whole, _ := big.NewFloat(n).Int(nil)
			return whole
		}
	}
	return x
}

// scalarNumber returns the number, str or bytes that a numpy scalar equals, if there is one.
func scalarNumber(s value.Scalar) any {
	t, err := s.Tensor()
	kind := s.DType.Kind()
	if err == nil && (kind == tensor.KindUnicode || kind == tensor.KindBytes) {
		if text, err := t.At(); err == nil {
			return text
		}
	}
	if err != nil || len(s.Bytes) > 16 || kind == tensor.KindFloat && len(s.Bytes) > 8 {
		return s
	}
	x, err := t.At()
	switch x := x.(type) {
	case nil:
		if err == nil {
			return math.NaN() // NaT equals nothing either
		}
	case uint64:
		if x <= math.MaxInt64 {
			return int64(x)
		}
		return number(x)
	case bool, int64, float64, complex128:
		return number(x)
	}
	return s
}

// frozen returns the payload of a name as a key. Its containers become tuples that
// start with their kind, or frozen sets.
func (c *Comparer) frozen(x any, depth int) any {
	var parts []any
	entries := func(kind string, items []value.Item) {
		parts = append(parts, kind)
		for _, item := range items {
			parts = append(parts, item.Key, item.Value)
		}
	}
	ordered := true
	switch x := c.standIn(x).(type) {
	case []any:
		parts = append([]any{"list"}, x...)
	case value.Tuple:
		parts = append([]any{"tuple"}, x...)
	case value.Set:
		parts, ordered = append(parts, x...), false
	case value.FrozenSet:
		parts, ordered = append(parts, x...), false
	case value.Dict:
		entries("dict", x)
	case value.OrderedDict:
		entries("ordereddict", x)
	case *tensor.Tensor:
		return [1]*tensor.Tensor{x}
	default:
		return x
	}
	if !c.visit(itemSize*len(parts), depth) {
		return nil
	}
	for i, part := range parts {
		parts[i] = c.frozen(part, depth+1)
	}
	if ordered {
		return value.Tuple(parts)
	}
	return value.FrozenSet(parts)
}

// standIn returns what x is written as, if that is what is being compared.
func (c *Comparer) standIn(x any) any {
	for m, ok := x.(value.Marshaler); ok && c.written != nil && !isNil(x); m, ok = x.(value.Marshaler) {
		var err error
		if x, err = c.written(m); err != nil {
			c.fail(err)
			return nil
		}
	}
	return x
}

func isNil(x any) bool {
	v := reflect.ValueOf(x)
	return v.Kind() == reflect.Pointer && v.IsNil()
}
