package fuzz

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/internal/format"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// limited reports whether err is a refusal that says nothing of validity.
func limited(err error) bool { return errors.Is(err, format.ErrLimit) }

// checkRewrite requires that a value which was read from a blob can be written,
// and then reads the same.
func checkRewrite(t *testing.T, x any) {
	blob, err := encode.Marshal(x, encode.Checksums(true))
	require.NoError(t, err)
	require.NoError(t, decode.Verify(blob))
	var again any
	require.NoError(t, decode.Unmarshal(blob, &again))
	requireSame(t, x, again)
}

// requireSame compares trees of values by type and, where they are floats, by bits.
func requireSame(t *testing.T, want, got any) {
	t.Helper()
	require.NoError(t, differ(reflect.ValueOf(want), reflect.ValueOf(got)))
}

func differ(a, b reflect.Value) error {
	if a.IsValid() != b.IsValid() || a.IsValid() && a.Type() != b.Type() {
		return fmt.Errorf(": %#v is not %#v", a, b)
	}
	if !a.IsValid() {
		return nil
	}
	x, _ := a.Interface().(value.Arrow)
	y, _ := b.Interface().(value.Arrow)
	if a.Kind() == reflect.Struct && x.Pieces != nil && y.Pieces == nil {
		a = reflect.ValueOf(value.Arrow{Name: x.Name, Stream: Must(x.Joined())}) // as writing it does
	}
	equal, isLeaf := sameLeaf(a.Interface(), b.Interface())
	switch kind := a.Kind(); {
	case isLeaf:
	case kind == reflect.Interface || kind == reflect.Pointer:
		return differ(a.Elem(), b.Elem())
	case kind == reflect.Struct:
		for i := range a.NumField() {
			if err := differ(a.Field(i), b.Field(i)); err != nil {
				return fmt.Errorf(".%s%w", a.Type().Field(i).Name, err)
			}
		}
		return nil
	case kind == reflect.Slice && a.Len() == b.Len():
		for i := range a.Len() {
			if err := differ(a.Index(i), b.Index(i)); err != nil {
				return fmt.Errorf("[%d]%w", i, err)
			}
		}
		return nil
	case kind == reflect.Map && a.Len() == b.Len():
		for key, item := range a.Seq2() {
			if err := differ(item, b.MapIndex(key)); err != nil {
				return fmt.Errorf("[%v]%w", key, err)
			}
		}
		return nil
	default:
		equal = a.Comparable() && a.Equal(b)
	}
	if !equal {
		return fmt.Errorf(": %#v is not %#v", a, b)
	}
	return nil
}

func sameLeaf(a, b any) (equal, isLeaf bool) {
	if reflect.TypeOf(a) != reflect.TypeOf(b) {
		return false, true
	}
	bits := math.Float64bits
	switch a := a.(type) {
	case float32:
		return bits(float64(a)) == bits(float64(b.(float32))), true
	case float64:
		return bits(a) == bits(b.(float64)), true
	case complex128:
		b := b.(complex128)
		return bits(real(a)) == bits(real(b)) && bits(imag(a)) == bits(imag(b)), true
	case []byte:
		return bytes.Equal(a, b.([]byte)), true
	case *big.Int:
		return a.String() == b.(*big.Int).String(), true
	case time.Time:
		return a.String() == b.(time.Time).String(), true
	case tensor.DType:
		return a.Equal(b.(tensor.DType)), true
	case *tensor.Tensor:
		b := b.(*tensor.Tensor)
		if a == nil || b == nil {
			return a == b, true
		}
		return a.DType().Equal(b.DType()) && slices.Equal(a.Shape(), b.Shape()) && bytes.Equal(elements(a), elements(b)), true
	}
	return false, false
}

func elements(t *tensor.Tensor) []byte {
	var b bytes.Buffer
	Must(t.WriteTo(&b))
	return b.Bytes()
}
