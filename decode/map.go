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
	key, elem := steps[0].codec, steps[1].codec
	if f := r.at; !r.inline && f.kind == pairsFrame && !r.noBulk {
		r.usedBulk, r.at.left = true, 0
		if err := r.rows(key, f.column, f.row, keys); err != nil {
			return err
		}
		return r.rows(elem, f.values, f.row, values)
	}
	blame := func(row, step int, err error) error {
		switch {
		case err == nil:
			return nil
		case step == 0:
			return fmt.Errorf("key %d: %w", row, err)
		}
		return at(keys.At(row).Value(key.typ).Interface(), err)
	}
	if r.inline {
		return blame(r.run(steps, keys))
	}
	for row := range keys.Len {
		for i, s := range steps {
			if err := r.nextInto(s.codec, keys.At(row).Add(s.offset)); err != nil {
				return blame(row, i, err)
			}
		}
	}
	return nil
}

// members reads a set as the keys of a map.
func (r *reader) members(key *codec, keys mem.Rows, elem reflect.Type, values mem.Rows) error {
	if elem.Kind() == reflect.Bool {
		for i := range values.Len {
			*mem.As[bool](values.At(i)) = true
		}
	}
	return r.each(key, keys)
}

func checkComparable(keys mem.Rows, t reflect.Type) error {
	for i := range keys.Len {
		if key := keys.At(i).Value(t); !key.Comparable() {
			return fmt.Errorf("key %d is a %T, which a Go map cannot have; a value.Dict can", i, key.Interface())
		}
	}
	return nil
}
