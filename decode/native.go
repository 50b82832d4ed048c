package decode

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/offband-format/offband/internal/fields"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// native makes a Go value the current token.
func (r *reader) native(x any) error {
	r.token = token{}
	err := r.describe(x)
	r.origin = x
	return err
}

// original is any for a token that came from the Go value x.
func (r *reader) original(x any) (any, error) {
	if e, ok := x.(embedded); ok {
		var root any
		err := e.readInto(r, &root)
		return root, err
	}
	return x, r.skipChildren()
}

func (r *reader) describe(x any) error {
	switch x := x.(type) {
	case nil, embedded:
		r.Type = format.Nil
	case bool:
		if r.Type, r.Bits = format.Bool, 0; x {
			r.Bits = 1
		}
	case int64:
		r.Type, r.Bits = format.Int, uint64(x)
	case uint64:
		if r.Type, r.Bits = format.Int, x; x > math.MaxInt64 {
			r.Type = format.Uint
		}
	case float64:
		r.Type, r.Bits = format.Float, math.Float64bits(x)
	case string:
		r.Type, r.Data, r.owned = format.Str, mem.StringBytes(x), true
	case []byte:
		r.Type, r.Data = format.Bin, x
	case *tensor.Tensor:
		if r.Type, r.tensor = tensorType, x; x == nil {
			r.Type = format.Nil
		}
	case []any:
		return r.pushItems(format.Array, len(x), x)
	case value.Dict:
		return r.pushItems(format.Map, len(x), flatten(x))
	case value.Tuple:
		r.pushNamed(names.Tuple, []any(x))
	case value.Set:
		r.pushNamed(names.Set, []any(x))
	case value.FrozenSet:
		r.pushNamed(names.FrozenSet, []any(x))
	case value.OrderedDict:
		r.pushNamed(names.OrderedDict, value.Dict(x))
	case value.Named:
		r.pushNamed(x.Name, x.Value)
	case value.Arrow:
		if x.Stream == nil && x.Pieces != nil {
			r.pushNamed(x.Name, plainList(reflect.ValueOf(x.Pieces)))
		} else {
			r.pushNamed(x.Name, x.Stream)
		}
	default:
		if err := r.enter(); err != nil {
			return err
		}
		return r.leave(r.describeOther(x))
	}
	return nil
}

// flatten returns the keys and values in turn, in the dict's own memory.
func flatten(d value.Dict) []any {
	if len(d) == 0 {
		return nil
	}
	return mem.Slice[any](mem.PtrTo(&d[0]), 2*len(d))
}

func (r *reader) pushItems(typ format.Type, n int, items []any) error {
	r.Type, r.Bits = typ, uint64(n)
	r.push(frame{kind: nativeFrame, left: len(items), items: items})
	if !r.eager {
		return nil
	}
	// Go values can share their parts, so even passing through them has a price.
	return r.budget.Spend(int64(len(items)))
}

func (r *reader) pushNamed(name string, x any) {
	r.Type, r.Data, r.owned = namedType, mem.StringBytes(name), true
	r.push(frame{kind: nativeFrame, left: 1, items: []any{x}})
}

func (r *reader) describeOther(x any) error {
	v := reflect.ValueOf(x)
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return r.describe(nil)
	}
	if m, ok := x.(value.Marshaler); ok {
		standIn, err := m.MarshalOffband()
		if err != nil {
			return err
		}
		return r.describe(standIn)
	}
	if leaf, err := names.Append(nil, x); !errors.Is(err, names.ErrNotLeaf) {
		if err != nil {
			return err
		}
		r.push(frame{data: leaf, left: 1})
		return r.next()
	}
	plain, err := plain(v)
	if err != nil {
		return err
	}
	if name, ok := fields.NameOf(v.Type()); ok {
		plain = value.Named{Name: name, Value: plain}
	}
	return r.describe(plain)
}

// plain returns the top level of v in the types that describe knows.
func plain(v reflect.Value) (any, error) {
	switch kind := v.Kind(); {
	case v.CanInt():
		return v.Int(), nil
	case v.CanUint():
		return v.Uint(), nil
	case v.CanFloat():
		return v.Float(), nil
	case v.CanComplex():
		return v.Complex(), nil
	case kind == reflect.Bool:
		return v.Bool(), nil
	case kind == reflect.String:
		return v.String(), nil
	case kind == reflect.Pointer:
		return v.Elem().Interface(), nil
	case kind == reflect.Slice || kind == reflect.Array:
		if dtype, ok := tensor.DTypeFor(v.Type().Elem()); ok && kind == reflect.Slice {
			return tensor.FromBytes(mem.Slice[byte](mem.PtrOf(v), v.Len()*dtype.Size()), dtype, []int{v.Len()}, tensor.C)
		}
		return plainList(v), nil
	case kind == reflect.Map && v.Type().Key().Kind() == reflect.String:
		d := make(value.Dict, 0, v.Len())
		for key, item := range v.Seq2() {
			d = append(d, value.Item{Key: key.String(), Value: item.Interface()})
		}
		slices.SortFunc(d, func(a, b value.Item) int { return strings.Compare(a.Key.(string), b.Key.(string)) })
		return d, nil
	case kind == reflect.Struct:
		return plainStruct(v)
	}
	return nil, fmt.Errorf("a %v is not a value", v.Type())
}

func plainList(v reflect.Value) []any {
	items := make([]any, v.Len())
	for i := range items {
		items[i] = v.Index(i).Interface()
	}
	return items
}

func plainStruct(v reflect.Value) (value.Dict, error) {
	list, err := fields.Of(v.Type())
	d := make(value.Dict, 0, len(list))
	for _, f := range list {
		switch field, err := v.FieldByIndexErr(f.Index); {
		case err != nil || (f.OmitEmpty && field.IsZero()):
		case f.List && field.Kind() == reflect.Slice:
			d = append(d, value.Item{Key: f.Name, Value: plainList(field)})
		default:
			d = append(d, value.Item{Key: f.Name, Value: field.Interface()})
		}
	}
	return d, err
}
