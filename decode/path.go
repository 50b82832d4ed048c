package decode

import (
	"reflect"
	"slices"

	"github.com/offband-format/offband/internal/fields"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/value"
)

// An error gains its path on the way out, a step at each level, which costs a
// sound value nothing. A Value needs its path on the way in. So only a container
// whose items may be given a Value keeps the reader's place up to date.

func at(step any, err error) error { return value.Path{step}.Wrap(err) }

// A place is the last step of a path. Its zero value is the root.
type place struct {
	parent *place
	// key is the step, or else index is.
	key   any
	index int
	isKey bool
}

func (p *place) path() (path value.Path) {
	for ; p.parent != nil; p = p.parent {
		if p.isKey {
			path = append(path, p.key)
		} else {
			path = append(path, p.index)
		}
	}
	slices.Reverse(path)
	return path
}

// relative takes p's path off the front of an error's, as the way out adds it again.
func (p *place) relative(err error) error {
	failure, ok := err.(*value.PathError) //nolint:errorlint // a wrapped one keeps its wrapper's words
	if !ok {
		return err
	}
	path := p.path()
	if len(path) > len(failure.Path) || path.String() != failure.Path[:len(path)].String() {
		return err
	}
	return failure.Path[len(path):].Wrap(failure.Err)
}

// lends reports whether reading a t may hand out a Value.
func lends(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	if t == reflect.TypeFor[Value]() || converterFor(t) != nil {
		return true
	}
	var parts []reflect.Type
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array:
		parts = append(parts, t.Elem())
	case reflect.Map:
		parts = append(parts, t.Key(), t.Elem())
	case reflect.Interface:
		parts = fields.Registered()
	case reflect.Struct:
		list, _ := fields.Of(t)
		for _, f := range list {
			parts = append(parts, f.Type)
		}
	}
	return slices.ContainsFunc(parts, func(part reflect.Type) bool { return lends(part, seen) })
}

// parent returns the place of the current container, or nil if its items need none.
func (r *reader) parent(needed bool) *place {
	if !needed {
		return nil
	}
	return new(r.place)
}

func (r *reader) toIndex(parent *place, i int) {
	if parent != nil {
		r.place = place{parent: parent, index: i}
	}
}

func (r *reader) toKey(parent *place, key any) {
	if parent != nil {
		r.place = place{parent: parent, key: key, isKey: true}
	}
}

// takeRow returns the row at which the reading of a column has just failed.
func (r *reader) takeRow() int {
	row := r.failedRow
	r.failedRow = 0
	return row
}

// storedKey returns a key as the file has it, from the map whose entries start
// at f. It leaves no token. A key that is no scalar is returned as it was read.
func (r *reader) storedKey(f frame, entry int, read reflect.Value) any {
	at, stack := r.at, len(r.stack)
	defer func() {
		clear(r.stack[stack:])
		r.at, r.stack = at, r.stack[:stack]
	}()
	r.at = f
	if r.at.skip(2*entry) == nil && r.next() == nil && r.Type <= format.Bin {
		if key, err := r.any(); err == nil {
			return key
		}
	}
	return read.Interface()
}
