package decode

import (
	"fmt"
	"reflect"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
)

// goMap compiles a map. Like encoding/json, it adds to the entries already there.
func (c *codec) goMap(key, elem *codec) {
	isSet := elem.typ == reflect.TypeFor[struct{}]() || elem.typ.Kind() == reflect.Bool
	mayHoldSlices := key.typ.Kind() > reflect.Complex128 && key.typ.Kind() != reflect.String
	m, entrySize := mem.MapOf(c.typ), key.typ.Size()+elem.typ.Size()+8
	steps := []step{{codec: key}, {codec: elem, offset: m.ValueOffset()}}
	c.one = func(r *reader, p mem.Ptr) error {
		if err := r.resolve(wantMap); err != nil {
			return err
		}
		if r.Type == format.Nil {
			*mem.As[mem.Ptr](p) = mem.Ptr{}
			return nil
		}
		hasValues := r.Type == format.Map
		if !hasValues && (!isSet || r.Type != format.Array) {
			return r.mismatch(c.typ)
		}
		n := int(r.Bits)
		err := r.budget.SpendTyped(n, entrySize)
		if err == nil {
			err = r.enter()
		}
		if err != nil {
			return err
		}
		keys := m.Blank(n, &r.entries)
		values := keys
		if n > 0 {
			values = keys.Field(steps[1].offset)
		}
		if hasValues {
			err = r.pairs(steps, keys, values)
		} else {
			err = r.members(key, keys, elem.typ, values)
		}
		if err == nil && mayHoldSlices {
			err = checkComparable(keys, key.typ)
		}
		if err == nil {
			m.Insert(p, keys)
		}
		m.Release(keys, &r.entries)
		return r.leave(err)
	}
}

func (r *reader) pairs(steps []step, keys, values mem.Rows) error {
	key, elem, start := steps[0].codec, steps[1].codec, r.at
	var row, step int
	var err error
	switch lends := key.lends || elem.lends; {
	case r.inline && !lends:
		row, step, err = r.run(steps, keys)
	case start.kind == pairsFrame && !lends:
		row, step, err = r.pairColumns(key, elem, keys, values)
	default:
		row, step, err = r.eachPair(key, elem, keys, values)
	}
	switch {
	case err == nil:
		return nil
	case step == 0:
		return fmt.Errorf("key %d: %w", row, err)
	}
	return at(r.storedKey(start, row, keys.At(row).Value(key.typ)), err)
}

// pairColumns is [reader.run] for a map that is stored as two columns.
func (r *reader) pairColumns(key, elem *codec, keys, values mem.Rows) (row, step int, err error) {
	f, depth := r.at, r.depth
	r.at.left = 0
	if err = r.rows(key, f.column, f.row, keys); err != nil {
		values.Len, r.depth = r.takeRow(), depth // the value of an earlier key may yet fail
	}
	if err := r.rows(elem, f.values, f.row, values); err != nil {
		return r.takeRow(), 1, err
	}
	return values.Len, 0, err
}

// eachPair is [reader.run] for any map.
func (r *reader) eachPair(key, elem *codec, keys, values mem.Rows) (row, step int, err error) {
	parent := r.parent(key.lends || elem.lends)
	for row := range keys.Len {
		if err := r.resume(); err != nil {
			return row, 0, err
		}
		entry := r.at
		if parent != nil {
			r.place = *parent
		}
		if err := r.nextInto(key, keys.At(row)); err != nil {
			return row, 0, err
		}
		if parent != nil {
			r.toKey(parent, r.storedKey(entry, 0, keys.At(row).Value(key.typ)))
		}
		if err := r.nextInto(elem, values.At(row)); err != nil {
			return row, 1, err
		}
	}
	return 0, 0, nil
}

// members reads a set as the keys of a map.
func (r *reader) members(key *codec, keys mem.Rows, elem reflect.Type, values mem.Rows) error {
	if elem.Kind() == reflect.Bool {
		for i := range values.Len {
			*mem.As[bool](values.At(i)) = true
		}
	}
	return at(r.each(key, keys))
}

func checkComparable(keys mem.Rows, t reflect.Type) error {
	for i := range keys.Len {
		if key := keys.At(i).Value(t); !key.Comparable() {
			return fmt.Errorf("key %d is a %T, which a Go map cannot have; a value.Dict can", i, key.Interface())
		}
	}
	return nil
}
