// Package mem is the module's dealings with raw memory: casts, aligned
// allocation, large copies, and reads from mappings that may vanish.
package mem

import (
	"encoding/binary"
	"reflect"
	"strings"
	"unsafe"
)

// LittleEndian reports whether the host stores numbers as the format does.
var LittleEndian = binary.NativeEndian.Uint16([]byte{1, 0}) == 1

// WordSize is the size of a pointer.
const WordSize = unsafe.Sizeof(uintptr(0))

// Bytes returns the memory of xs, which must hold no pointers.
func Bytes[T any](xs []T) []byte {
	var x T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(xs))), len(xs)*int(unsafe.Sizeof(x)))
}

// Cast returns b as a slice of T, which must hold no pointers. It reports
// false if b is not aligned for T.
func Cast[T any](b []byte) ([]T, bool) {
	var x T
	if len(b) == 0 {
		return []T{}, true
	}
	if Address(b)%unsafe.Alignof(x) != 0 {
		return nil, false
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&b[0])), len(b)/int(unsafe.Sizeof(x))), true
}

// Address returns where b starts.
func Address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// String returns b as a string without copying it.
func String(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// StringBytes returns the bytes of s, which must not be changed.
func StringBytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// StringData returns where the bytes of s are.
func StringData(s string) Ptr { return PtrTo(unsafe.StringData(s)) }

// Uninitialized returns n bytes of old garbage that start on a multiple of 64.
// The caller must overwrite them all. Zeroing first would cost a third as much
// again as the copy that follows.
func Uninitialized(n int) []byte {
	if n < 4096 {
		return Aligned(n)
	}
	var b strings.Builder // the one exported way to such memory
	b.Grow(n + alignment)
	b.WriteByte(0)
	return align(unsafe.Slice(unsafe.StringData(b.String()), n+alignment), n)
}

// A Ptr points to a Go value whose type the holder knows. Codecs compiled for
// a type use it to reach fields without reflection.
type Ptr struct{ p unsafe.Pointer }

// PtrTo returns x as a Ptr.
func PtrTo[T any](x *T) Ptr { return Ptr{unsafe.Pointer(x)} }

// PtrOf returns what a pointer points to, or a slice's first element.
func PtrOf(v reflect.Value) Ptr { return Ptr{v.UnsafePointer()} }

// Boxed returns the value inside *x, to be read only. indirect is [Indirect] of
// its type.
func Boxed(x *any, indirect bool) Ptr {
	word := Ptr{unsafe.Pointer(&(*[2]unsafe.Pointer)(unsafe.Pointer(x))[1])}
	if indirect {
		return word.Deref()
	}
	return word
}

// TypeID returns a number that stands for the type of what *x holds.
func TypeID(x *any) uintptr { return *(*uintptr)(unsafe.Pointer(x)) }

// Indirect reports whether an interface holds values of type t by address,
// rather than in its own pointer word.
func Indirect(t reflect.Type) bool { return !Boxed(new(reflect.Zero(t).Interface()), true).IsNil() }

// As returns p as a *T.
func As[T any](p Ptr) *T { return (*T)(p.p) }

// Slice returns the n values of type T that start at p.
func Slice[T any](p Ptr, n int) []T { return unsafe.Slice((*T)(p.p), n) }

// Add returns the place offset bytes further into the same allocation.
func (p Ptr) Add(offset uintptr) Ptr { return Ptr{unsafe.Add(p.p, offset)} }

// Deref follows the pointer that p points to.
func (p Ptr) Deref() Ptr { return *(*Ptr)(p.p) }

// IsNil reports whether p points nowhere.
func (p Ptr) IsNil() bool { return p.p == nil }

// Value returns the addressable value of type t at p.
func (p Ptr) Value(t reflect.Type) reflect.Value { return reflect.NewAt(t, p.p).Elem() }

// A SliceHeader has the layout of any slice.
type SliceHeader struct {
	Data     Ptr
	Len, Cap int
}

// Rows is Len values of one type, Stride bytes apart: a slice's elements, or
// one field of each.
type Rows struct {
	First  Ptr
	Stride uintptr
	Len    int
}

// RowsOf returns the elements of xs.
func RowsOf[T any](xs []T) Rows {
	var x T
	return Rows{PtrTo(unsafe.SliceData(xs)), unsafe.Sizeof(x), len(xs)}
}

// At returns row i.
func (r Rows) At(i int) Ptr { return r.First.Add(uintptr(i) * r.Stride) }

// Field returns the rows of the field at offset. r must not be empty.
func (r Rows) Field(offset uintptr) Rows { return Rows{r.First.Add(offset), r.Stride, r.Len} }

// Maker returns a function that makes n zero values of type t. First is never nil.
func Maker(t reflect.Type) func(n int) Rows {
	switch t.Kind() { // reflect is several times slower than make
	case reflect.String:
		return makeRows[string]
	case reflect.Interface:
		return makeRows[any]
	case reflect.Pointer:
		return makeRows[Ptr]
	case reflect.Int64, reflect.Float64:
		return makeRows[int64]
	}
	slice, size := reflect.SliceOf(t), t.Size()
	return func(n int) Rows { return Rows{PtrOf(reflect.MakeSlice(slice, n, n)), size, n} }
}

func makeRows[T any](n int) Rows { return RowsOf(make([]T, n)) }

// Range returns the rows from start up to end.
func (r Rows) Range(start, end int) Rows {
	if start == end { // a pointer past the last row would point into another allocation
		return Rows{r.First, r.Stride, 0}
	}
	return Rows{r.At(start), r.Stride, end - start}
}

// Value returns rows that lie next to each other as a slice of t.
func (r Rows) Value(t reflect.Type) reflect.Value { return reflect.SliceAt(t, r.First.p, r.Len) }
