package decode

import (
	"fmt"

	"github.com/offband-format/offband/internal/fault"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/keys"
	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/tensor"
)

// ErrNotFound is the error for a key or an index that a container lacks.
var ErrNotFound = fault.Kind("not found")

// Get follows a path of map keys and list indices; a negative index counts from
// the end. It passes through names, so that tuples, ordered dicts and objects
// are looked into like lists and maps.
// An index also selects along a tensor's first axis, and a str a record's field.
// In a frame or table, an index selects a row and a str a column, if package
// table is imported. [Value.Inner] gives a frame's stored parts.
func (v Value) Get(path ...any) Value {
	for _, step := range path {
		if v.err != nil {
			break
		}
		v.place = place{parent: new(v.place), key: step, isKey: true}
		v = v.move(func(r *reader) error { return r.get(step) })
	}
	return v
}

// container moves through names to something that has items.
func (r *reader) container(w want) error {
	if err := r.resolve(w); err != nil {
		return err
	}
	if r.Type == tensorType {
		if t, err := r.view(); err != nil || w == wantKey || len(t.Shape()) > 0 {
			return err
		}
	}
	if r.Type != format.Array && r.Type != format.Map {
		return fmt.Errorf("%s has no items", r.what())
	}
	return nil
}

func (r *reader) get(step any) error {
	var c keys.Comparer
	key := c.Stored(step)
	if c.Err != nil {
		return c.Err
	}
	name, byName := key.(string)
	_, byIndex := key.(int64)
	form := r.meaning().Form
	if form == names.Frame && byName || form != names.NoRows && byIndex {
		r.depth++
		return r.tablePart(key)
	}
	w := wantIndex
	if byName || form == names.Series {
		w = wantKey
	}
	if err := r.container(w); err != nil {
		return err
	}
	r.depth++
	if r.Type == format.Map {
		return r.find(key)
	}
	if r.Type == tensorType && byName {
		return r.part(r.tensor.Field(name))
	}
	n := int(r.Bits)
	if r.Type == tensorType {
		n = r.tensor.Shape()[0]
	}
	if !byIndex {
		return fmt.Errorf("%w: %s has indices, not keys", ErrNotFound, r.what())
	}
	i, err := position(key.(int64), n)
	switch {
	case err != nil:
		return err
	case r.Type == tensorType:
		return r.part(r.tensor.Index(i))
	}
	return r.seek(r.indexKey(), i)
}

// position returns which of n items an index means.
func position(index int64, n int) (int, error) {
	if index < 0 {
		index += int64(n)
	}
	if index < 0 || index >= int64(n) {
		return 0, fmt.Errorf("%w: the length is %d", ErrNotFound, n)
	}
	return int(index), nil
}

func (r *reader) part(t *tensor.Tensor, err error) error {
	if err != nil {
		return err
	}
	return r.native(t)
}
