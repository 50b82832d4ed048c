package decode

import (
	"errors"
	"math"
	"reflect"

	"github.com/offband-format/offband/internal/fields"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/keys"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// anySize is about what one value takes in an interface, with its box.
const anySize = 32

// any reads the current value as the type that package value lists for it.
func (r *reader) any() (any, error) {
	if x := r.origin; x != nil && r.Type != format.Bin {
		return r.original(x)
	}
	switch r.Type {
	case format.Nil:
		return nil, nil
	case format.Bool:
		return r.Bits != 0, nil
	case format.Int:
		if r.Bits <= math.MaxUint8 { // these need no allocation
			return int64(r.Bits), nil
		}
		return r.boxBits(int64(0), r.Bits), nil
	case format.Uint:
		return r.Bits, nil
	case format.Float:
		return r.boxBits(0.0, r.Bits), nil
	case format.Str:
		s, err := r.text()
		return r.boxString(s), err
	case format.Bin:
		return r.bytes()
	case format.Array:
		return r.list()
	case format.Map:
		return r.dict()
	case tensorType:
		return r.view()
	}
	return r.anyNamed()
}

// boxBits returns bits as the type of like.
func (r *reader) boxBits(like any, bits uint64) any {
	box := &r.words.Take(1)[0]
	*box = bits
	return mem.Box(like, box)
}

func (r *reader) boxString(s string) any {
	box := &r.strings.Take(1)[0]
	*box = s
	return mem.Box("", box)
}

func (r *reader) nextAny() (any, error) {
	if err := r.next(); err != nil {
		return nil, err
	}
	return r.any()
}

// open starts on a container, and returns room for its items, which take size
// bytes each. Unless it fails, the caller ends with leave.
func open[T any](r *reader, size uintptr) ([]T, error) {
	if err := r.enter(); err != nil {
		return nil, err
	}
	return format.Make[T](&r.budget, int(r.Bits), size)
}

func (r *reader) list() ([]any, error) {
	items, err := open[any](r, anySize)
	if err != nil {
		return nil, err
	}
	parent := r.parent(r.lends)
	for i := range items {
		r.toIndex(parent, i)
		if items[i], err = r.nextAny(); err != nil {
			return nil, at(i, err)
		}
	}
	return items, r.leave(nil)
}

func (r *reader) dict() (value.Dict, error) {
	isRecord := !r.inline && r.at.kind == recordFrame
	d, err := open[value.Item](r, 2*anySize)
	if err != nil {
		return nil, err
	}
	parent := r.parent(r.lends)
	for i := range d {
		if d[i].Key, err = r.nextAny(); err != nil {
			return nil, err
		}
		r.toKey(parent, d[i].Key)
		if d[i].Value, err = r.nextAny(); err != nil {
			return nil, at(d[i].Key, err)
		}
	}
	if !isRecord {
		d, err = merge(r, d, func(item *value.Item) any { return item.Key }, func(first, later *value.Item) { first.Value = later.Value })
	}
	return d, r.leave(err)
}

// comparer charges for long keys, which a dictionary can repeat at no cost.
func (r *reader) comparer() keys.Comparer {
	return keys.Comparer{Limits: r.src.limits, Budget: &r.budget}
}

func keyError(err error) error {
	if errors.Is(err, format.ErrLimit) {
		return err
	}
	return format.Corrupt("%w", err)
}

// merge checks the items' keys, and makes one item of those with equal keys.
func merge[T any](r *reader, items []T, key func(*T) any, repeat func(first, later *T)) ([]T, error) {
	c := r.comparer()
	kept := keys.Merge(&c, items, key, repeat)
	switch {
	case c.Err != nil:
		return nil, keyError(c.Err)
	case r.distinctKeys && len(kept) < len(items):
		return nil, format.ErrRepeat
	}
	return kept, nil
}

// inside moves from a name to its value, which must be of the given type.
func (r *reader) inside(want format.Type) error {
	name := r.name()
	if err := r.next(); err != nil {
		return err
	}
	if r.Type != want {
		return format.Corrupt("the name %s is over %s", name, r.what())
	}
	return nil
}

func (r *reader) named(m *names.Meaning) (any, error) {
	name := r.name()
	switch {
	case name == names.OrderedDict:
		if err := r.inside(format.Map); err != nil {
			return nil, err
		}
		d, err := r.dict()
		return value.OrderedDict(d), err
	case m.Is(names.Collection):
		return r.collection(m.Name)
	case m.Is(names.Leaf):
		return names.Read(m.Name, r)
	case m.Is(names.Stream):
		return r.arrow(m.Name)
	}
	if t := fields.TypeNamed(name); t != nil && (m.Is(names.Struct) || !r.verifying && !r.src.keepsNames) {
		target := reflect.New(t)
		if err := r.budget.Spend(int64(t.Size())); err != nil {
			return nil, err
		}
		r.depth-- // the codec counts the name itself
		err := r.into(targetCodec(target.Type()), mem.PtrOf(target))
		r.depth++
		x := target.Elem().Interface()
		if err == nil {
			err = r.checkBuilt(x)
		}
		return x, err
	}
	name, err := r.text()
	if err == nil {
		err = r.budget.Spend(anySize)
	}
	if err != nil {
		return nil, err
	}
	n := value.Named{Name: name}
	if n.Value, err = r.nextAny(); err != nil {
		return nil, err
	}
	return n, names.Check(n)
}

func (r *reader) collection(name string) (any, error) {
	if err := r.inside(format.Array); err != nil {
		return nil, err
	}
	items, err := r.list()
	if err != nil || name == names.Tuple {
		return value.Tuple(items), err
	}
	items, err = merge(r, items, func(item *any) any { return *item }, func(_, _ *any) {})
	if name == names.Set {
		return value.Set(items), err
	}
	return value.FrozenSet(items), err
}

func (r *reader) arrow(name string) (any, error) {
	x, err := r.nextAny()
	a := value.Arrow{Name: name}
	a.Stream, _ = x.(*tensor.Tensor)
	items, _ := x.([]any)
	for _, item := range items {
		piece, _ := item.(*tensor.Tensor)
		a.Pieces = append(a.Pieces, piece)
	}
	if err == nil && a.Validate() != nil {
		err = format.Corrupt("the value under %s is not an Arrow stream in a 1-D uint8 tensor, or a list of them", name)
	}
	return a, err
}
