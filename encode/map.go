package encode

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/tinylib/msgp/msgp"

	"github.com/offband-format/offband/format"
	"github.com/offband-format/offband/internal/keys"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/value"
)

// pairs writes a map whose keys and values are in order.
func (e *encoder) pairs(key, elem *codec, keys, values mem.Rows) error {
	if err := e.enter(); err != nil {
		return err
	}
	if e.wantsColumns(keys.Len) {
		columns := format.Columns{Type: format.Map}
		var err error
		if columns.Keys, err = e.column(key, rows{Rows: keys}); err != nil {
			return err
		}
		if columns.Values, err = e.column(elem, rows{Rows: values}); err != nil {
			return err
		}
		e.tree = columns.Append(e.tree)
		return e.leave(nil)
	}
	e.tree = msgp.AppendMapHeader(e.tree, uint32(keys.Len))
	for i := range keys.Len {
		if err := key.one(e, keys.At(i)); err != nil {
			return err
		}
		if err := elem.one(e, values.At(i)); err != nil {
			step := keys.At(i).Value(key.typ)
			if step.Kind() == reflect.String {
				return at(step.String(), err)
			}
			return at(step.Interface(), err)
		}
	}
	return e.leave(nil)
}

func (cc compiler) dict(c *codec) {
	dynamic, stride := cc.codec(reflect.TypeFor[any](), false), c.typ.Elem().Size()
	c.one = func(e *encoder, p mem.Ptr) error {
		d := *mem.As[value.Dict](p)
		ks, vs := mem.Rows{Stride: stride, Len: len(d)}, mem.Rows{Stride: stride, Len: len(d)}
		if len(d) > 0 {
			ks.First, vs.First = mem.PtrTo(&d[0].Key), mem.PtrTo(&d[0].Value)
		}
		if err := e.follow(visit{ks.First, ks.Len, c}, func() error { return e.pairs(dynamic, dynamic, ks, vs) }); err != nil {
			return err
		}
		return keys.Distinct(len(d), func(i int) any { return d[i].Key })
	}
}

func (cc compiler) goMap(c *codec, list bool) {
	key, elem := cc.key(c.typ.Key()), cc.codec(c.typ.Elem(), list)
	isSet := elem.typ == reflect.TypeFor[struct{}]()
	// Keys of these kinds differ in the blob if they differ in Go.
	plain := key.column != nil && (key.typ.Kind() <= reflect.Float64 || key.typ.Kind() == reflect.String)
	keySlice, elemSlice, order := reflect.SliceOf(key.typ), reflect.SliceOf(elem.typ), ordering(key.typ)
	c.one = func(e *encoder, p mem.Ptr) error {
		ks, vs := sorted(p.Value(c.typ), keySlice, elemSlice, order)
		err := e.follow(visit{p.Deref(), 0, c}, func() error {
			if !isSet {
				return e.pairs(key, elem, ks, vs)
			}
			if err := e.name(names.Set); err != nil {
				return err
			}
			return e.leave(e.list(key, ks))
		})
		if err != nil || plain {
			return err
		}
		return keys.Distinct(ks.Len, func(i int) any { return ks.At(i).Value(key.typ).Interface() })
	}
	c.nilable()
}

// key compiles a key type. An array is a tuple there, as Python cannot hash a list.
func (cc compiler) key(t reflect.Type) *codec {
	if t.Kind() != reflect.Array || t.Elem().Kind() == reflect.Uint8 || t.NumMethod() > 0 {
		return cc.codec(t, false)
	}
	c := &codec{typ: t}
	c.list(&sequence{cc.key(t.Elem()), t.Elem().Size(), t.Len()})
	c.wrap(names.Tuple)
	return c
}

// sorted returns copies of a map's keys and values, in the order of the keys.
func sorted(m reflect.Value, keySlice, elemSlice reflect.Type, order func(a, b mem.Ptr) int) (keys, values mem.Rows) {
	n := m.Len()
	// The first halves are in the map's order.
	ks, vs := reflect.MakeSlice(keySlice, 2*n, 2*n), reflect.MakeSlice(elemSlice, 2*n, 2*n)
	keys = mem.Rows{First: mem.PtrOf(ks), Stride: keySlice.Elem().Size(), Len: n}
	values = mem.Rows{First: mem.PtrOf(vs), Stride: elemSlice.Elem().Size(), Len: n}
	places := make([]int, 0, n)
	for it := m.MapRange(); it.Next(); {
		ks.Index(len(places)).SetIterKey(it)
		vs.Index(len(places)).SetIterValue(it)
		places = append(places, len(places))
	}
	slices.SortFunc(places, func(a, b int) int { return order(keys.At(a), keys.At(b)) })
	for i, from := range places {
		ks.Index(n + i).Set(ks.Index(from))
		vs.Index(n + i).Set(vs.Index(from))
	}
	if n > 0 {
		keys.First, values.First = keys.At(n), values.At(n)
	}
	return keys, values
}

func ordering(t reflect.Type) func(a, b mem.Ptr) int {
	switch t.Kind() {
	case reflect.String:
		return compareAs[string]
	case reflect.Int:
		return compareAs[int]
	case reflect.Int64:
		return compareAs[int64]
	}
	return func(a, b mem.Ptr) int { return compare(a.Value(t), b.Value(t)) }
}

func compareAs[T cmp.Ordered](a, b mem.Ptr) int { return cmp.Compare(*mem.As[T](a), *mem.As[T](b)) }

func compare(a, b reflect.Value) int {
	if a.Kind() == reflect.Interface {
		a, b = a.Elem(), b.Elem()
	}
	switch {
	case a.Kind() != b.Kind():
		return cmp.Compare(a.Kind(), b.Kind())
	case a.CanInt():
		return cmp.Compare(a.Int(), b.Int())
	case a.CanUint():
		return cmp.Compare(a.Uint(), b.Uint())
	case a.CanFloat():
		return cmp.Compare(a.Float(), b.Float())
	case a.Kind() == reflect.Array && a.Type() == b.Type():
		for i := range a.Len() {
			if order := compare(a.Index(i), b.Index(i)); order != 0 {
				return order
			}
		}
		return 0
	}
	return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
}
