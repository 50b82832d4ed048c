package encode

import (
	"reflect"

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
	e.head(mapHead, keys.Len)
	for i := range keys.Len {
		if err := e.value(key, keys.at(i)); err != nil {
			return err
		}
		if err := e.value(elem, values.at(i)); err != nil {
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

type goMap struct {
	mem.Map
	of, key, elem *codec
	keyKind       reflect.Kind
	valueOffset   uintptr
	isSet         bool
	// plainKeys is set if keys that differ in Go also differ in the blob.
	plainKeys bool
}

func (cc compiler) goMap(c *codec, list bool) {
	m := &goMap{Map: mem.MapOf(c.typ), of: c, key: cc.key(c.typ.Key()), elem: cc.codec(c.typ.Elem(), list)}
	m.keyKind, m.valueOffset, m.isSet = m.key.typ.Kind(), m.ValueOffset(), m.elem.typ == reflect.TypeFor[struct{}]()
	m.plainKeys = m.key.column != nil && (m.keyKind <= reflect.Float64 || m.keyKind == reflect.String)
	c.one = m.one
}

func (m *goMap) one(e *encoder, p mem.Ptr) (err error) {
	if p.Deref().IsNil() {
		return e.null()
	}
	used, entries := len(e.pointers), m.Entries(p, &e.entries)
	ks := listed(e.sorted(entries, m.key.typ, m.keyKind))
	if e.depth < cycleDepth {
		err = m.write(e, ks)
	} else {
		err = e.follow(visit{p.Deref(), 0, m.of}, func() error { return m.write(e, ks) })
	}
	if err == nil && !m.plainKeys {
		err = keys.Distinct(ks.Len, func(i int) any { return ks.at(i).Value(m.key.typ).Interface() })
	}
	e.freePlaces(used)
	m.Release(entries, &e.entries)
	return err
}

func (m *goMap) write(e *encoder, ks rows) error {
	if !m.isSet {
		return e.pairs(m.key, m.elem, ks, ks.field(m.valueOffset))
	}
	if err := e.name(names.Set); err != nil {
		return err
	}
	return e.leave(e.list(m.key, ks))
}

// key compiles a key type. An array is a tuple there, as Python cannot hash a list.
func (cc compiler) key(t reflect.Type) *codec {
	if t.Kind() != reflect.Array || t.Elem().Kind() == reflect.Uint8 || t.NumMethod() > 0 {
		return cc.codec(t, false)
	}
	c := &codec{typ: t}
	c.list(&sequence{cc.key(t.Elem()), t.Elem().Size(), t.Len(), c})
	c.wrap(names.Tuple)
	return c
}
