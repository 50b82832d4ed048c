package keys

import (
	"fmt"
	"math/big"
	"reflect"
	"slices"

	"github.com/offband-format/offband/internal/fields"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// Distinct fails unless Python would take the n values as n different keys.
// written returns what a Marshaler among them is stored as.
func Distinct(n int, key func(i int) any, written func(value.Marshaler) (any, error)) error {
	if fewDistinctStrings(n, key) {
		return nil
	}
	c := Comparer{written: written}
	var ix Index
	ix.Reset(n)
	stored := func(i int) any { return c.Stored(key(i)) }
	for i := range n {
		if first := c.Place(&ix, stored(i), i, stored); c.Err != nil {
			return c.Err
		} else if first != i {
			return fmt.Errorf("items %d and %d have keys that are equal in Python", first, i)
		}
	}
	return nil
}

// fewDistinctStrings settles the commonest case with no table.
func fewDistinctStrings(n int, key func(i int) any) bool {
	var seen [16]string
	if n > len(seen) {
		return false
	}
	for i := range n {
		s, ok := key(i).(string)
		if seen[i] = s; !ok || len(s) > shortKey || slices.Contains(seen[:i], s) {
			return false
		}
	}
	return true
}

// Merge drops the items whose key came before, after giving each to repeat
// along with the earlier item.
func Merge[T any](c *Comparer, items []T, key func(*T) any, repeat func(first, later *T)) []T {
	at := func(i int) any { return key(&items[i]) }
	if fewDistinctStrings(len(items), at) {
		return items
	}
	var ix Index
	ix.Reset(len(items))
	kept := 0
	for i := range items {
		if first := c.Place(&ix, at(i), kept, at); first != kept {
			repeat(&items[first], &items[i])
		} else {
			items[kept] = items[i]
			kept++
		}
	}
	return items[:kept]
}

// Stored returns any Go key in the form that a reader would give it, as far as
// equality depends on that. It sets Err if Python could not hash the key.
func (c *Comparer) Stored(k any) any {
	k = c.standIn(k)
	switch k := k.(type) {
	case nil, string, int64, []byte, value.Named, value.Marshaler:
		return k
	case *big.Int:
		if k != nil && !k.IsInt64() {
			return k
		} else if k != nil {
			return k.Int64()
		}
	case value.Tuple:
		return value.Tuple(c.storedItems(reflect.ValueOf(k)))
	case value.FrozenSet:
		return value.FrozenSet(c.storedItems(reflect.ValueOf(k)))
	}
	v := reflect.ValueOf(k)
	_, named := fields.NameOf(v.Type())
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[*tensor.Tensor]() || kind == reflect.Slice || kind == reflect.Map:
	case named || fields.Builtin(v.Type()) || fields.HasMethodForm(v.Type()):
		return k
	case v.CanInt():
		return v.Int()
	case v.CanUint() && int64(v.Uint()) >= 0:
		return int64(v.Uint())
	case v.CanUint():
		return v.Uint()
	case v.CanFloat():
		return v.Float()
	case v.CanComplex():
		return v.Complex()
	case kind == reflect.Bool:
		return v.Bool()
	case kind == reflect.String:
		return v.String()
	case kind == reflect.Array:
		return value.Tuple(c.storedItems(v))
	case kind == reflect.Pointer && v.IsNil():
		return nil
	case kind == reflect.Pointer:
		return c.Stored(v.Elem().Interface())
	}
	c.fail(fmt.Errorf("a %T cannot be a key", k))
	return nil
}

func (c *Comparer) storedItems(v reflect.Value) []any {
	items := make([]any, v.Len())
	for i := range items {
		items[i] = c.Stored(v.Index(i).Interface())
	}
	return items
}
