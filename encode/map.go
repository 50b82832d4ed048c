package encode

import (
	"reflect"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/value"
)

// pairs writes a map. Each of its entries starts with a key, and has two steps.
func (e *encoder) pairs(steps []step, keys rows) error {
	if err := e.enter(); err != nil {
		return err
	}
	var row, failed int
	var err error
	if e.wantsColumns(keys.Len) {
		row, failed, err = e.pairColumns(steps, keys)
	} else {
		e.head(mapHead, keys.Len)
		row, failed, err = e.run(steps, keys)
	}
	if err == nil || failed == 0 {
		return e.leave(err)
	}
	switch key := keys.at(row).Value(steps[0].codec.typ); {
	case key.Kind() == reflect.String:
		return at(key.String(), err)
	case key.CanInt():
		return at(key.Int(), err)
	case key.CanUint():
		return at(key.Uint(), err)
	default:
		return at(key.Interface(), err)
	}
}

// pairColumns is [encoder.run] for a map that is stored as two columns.
func (e *encoder) pairColumns(steps []step, keys rows) (row, failed int, err error) {
	var made [2]*format.Column
	failed, err = e.sideBySide(len(made), keys, func(i int, r rows) (err error) {
		made[i], err = e.column(steps[i].codec, r.field(steps[i].offset))
		return err
	})
	if err == nil {
		e.tree = (&format.Columns{Type: format.Map, Keys: made[0], Values: made[1]}).Append(e.tree)
	}
	return e.takeRow(), failed, err
}

func (cc compiler) dict(c *codec) {
	dynamic := cc.codec(reflect.TypeFor[any](), false)
	steps := []step{{codec: dynamic}, {codec: dynamic, offset: c.typ.Elem().Field(1).Offset}}
	c.one = func(e *encoder, p mem.Ptr) error {
		d := *mem.As[value.Dict](p)
		items := rows{Rows: mem.RowsOf(d)}
		return e.distinct(len(d), func(i int) any { return d[i].Key }, func() error {
			return e.follow(visit{items.First, items.Len, c}, func() error { return e.pairs(steps, items) })
		})
	}
}

type goMap struct {
	mem.Map
	of, key *codec
	steps   []step
	keyKind reflect.Kind
	isSet   bool
	// plainKeys is set if keys that differ in Go also differ in the blob.
	plainKeys bool
	// finder is set if the keys may be remembered as a [keySet].
	finder mem.Finder
}

func (cc compiler) goMap(c *codec, list bool) {
	key, elem := cc.key(c.typ.Key()), cc.codec(c.typ.Elem(), list)
	m := &goMap{Map: mem.MapOf(c.typ), of: c, key: key, keyKind: key.typ.Kind(), isSet: elem.typ == reflect.TypeFor[struct{}]()}
	m.steps = []step{{codec: key}, {codec: elem, offset: m.ValueOffset()}}
	m.plainKeys = m.key.column != nil && (m.keyKind <= reflect.Float64 || m.keyKind == reflect.String)
	if key.form == stringForm && !m.isSet {
		m.finder, _ = m.Map.(mem.Finder)
	}
	c.one = m.one
}

func (m *goMap) one(e *encoder, p mem.Ptr) error {
	if p.Deref().IsNil() {
		return e.null()
	}
	mayRecur := false
	if m.finder != nil && e.depth < cycleDepth {
		n := m.finder.Len(p)
		mayRecur = 0 < n && n <= maxKeySet
		if mayRecur {
			if known, err := m.writeKnown(e, p, n); known {
				return err
			}
		}
	}
	used, entries := len(e.pointers), m.Entries(p, &e.entries)
	places, err := e.sorted(entries, m.key.typ, m.keyKind)
	if err != nil {
		return err
	}
	ks := listed(places)
	write := func() error {
		if e.depth < cycleDepth {
			return m.write(e, ks)
		}
		return e.follow(visit{p.Deref(), 0, m.of}, func() error { return m.write(e, ks) })
	}
	if m.plainKeys {
		err = write()
	} else {
		err = e.distinct(ks.Len, func(i int) any { return ks.at(i).Value(m.key.typ).Interface() }, write)
	}
	if err == nil && mayRecur {
		e.keySets.remember(m, ks, entries.Stride)
	}
	e.freePlaces(used)
	m.Release(entries, &e.entries)
	return err
}

func (m *goMap) write(e *encoder, ks rows) error {
	if !m.isSet {
		return e.pairs(m.steps, ks)
	}
	if err := e.name(names.Set); err != nil {
		return err
	}
	return e.leave(e.list(m.steps[:1], ks))
}

// key compiles a key type. An array is a tuple there, as Python cannot hash a list.
func (cc compiler) key(t reflect.Type) *codec {
	if t.Kind() != reflect.Array || t.Elem().Kind() == reflect.Uint8 || t.NumMethod() > 0 {
		return cc.codec(t, false)
	}
	c := &codec{typ: t}
	c.list(newSequence(c, cc.key(t.Elem()), t.Len()))
	c.wrap(names.Tuple)
	return c
}
