package encode

import (
	"reflect"

	"github.com/tinylib/msgp/msgp"

	"github.com/offband-format/offband/format"
	"github.com/offband-format/offband/internal/keys"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/value"
)

// pairs writes a map whose keys and values are in order.
func (e *encoder) pairs(key, elem *codec, keys, values rows) error {
	if err := e.enter(); err != nil {
		return err
	}
	if e.wantsColumns(keys.Len) {
		columns := format.Columns{Type: format.Map}
		var err error
		if columns.Keys, err = e.column(key, keys); err != nil {
			return err
		}
		if columns.Values, err = e.column(elem, values); err != nil {
			return err
		}
		e.tree = columns.Append(e.tree)
		return e.leave(nil)
	}
	e.tree = msgp.AppendMapHeader(e.tree, uint32(keys.Len))
	for i := range keys.Len {
		if err := key.one(e, keys.at(i)); err != nil {
			return err
		}
		if err := elem.one(e, values.at(i)); err != nil {
			step := keys.at(i).Value(key.typ)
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
		if err := e.follow(visit{ks.First, ks.Len, c}, func() error { return e.pairs(dynamic, dynamic, rows{Rows: ks}, rows{Rows: vs}) }); err != nil {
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
	m, sort := mem.MapOf(c.typ), sorter(key.typ)
	c.one = func(e *encoder, p mem.Ptr) error {
		defer e.freePlaces(len(e.pointers))
		places := e.placesOf(m.Entries(p))
		sort(places)
		ks := listed(places)
		err := e.follow(visit{p.Deref(), 0, c}, func() error {
			if !isSet {
				return e.pairs(key, elem, ks, ks.field(m.ValueOffset))
			}
			if err := e.name(names.Set); err != nil {
				return err
			}
			return e.leave(e.list(key, ks))
		})
		if err != nil || plain {
			return err
		}
		return keys.Distinct(ks.Len, func(i int) any { return ks.at(i).Value(key.typ).Interface() })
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
