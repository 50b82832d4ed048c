package decode

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/offband-format/offband/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// Kind is the kind of a stored value, as SPEC.md lists them.
type Kind uint8

// KindInvalid is the kind of a [Value] that carries an error.
const (
	KindInvalid Kind = iota
	KindNil
	KindBool
	KindInt
	KindFloat
	KindString
	KindBytes
	KindList
	KindMap
	KindTensor
	KindNamed
)

func (k Kind) String() string {
	return [...]string{"invalid", "nil", "bool", "int", "float", "str", "bytes", "list", "map", "tensor", "named"}[k]
}

func (t *token) kind() Kind {
	return [...]Kind{
		format.Nil: KindNil, format.Bool: KindBool, format.Int: KindInt, format.Uint: KindInt, format.Float: KindFloat,
		format.Str: KindString, format.Bin: KindBytes, format.Array: KindList, format.Map: KindMap,
		tensorType: KindTensor, namedType: KindNamed,
	}[t.Type]
}

// A Value is a stored value that has not been read yet. Reaching one item does
// not decode the others. It is safe for concurrent use, and valid while its
// input is open and unchanged.
//
// A failed look-up gives a Value that carries the error to the first method
// that can return one.
type Value struct {
	src  *source
	head token
	// inside is where the children are.
	inside frame
	place  place
	depth  int
	isRoot bool
	// budget is that of the read that lent this Value to a converter or a check.
	budget *format.Budget
	err    error
}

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

// here returns the current token as a Value.
func (r *reader) here() Value {
	if r.src == r.spare {
		r.spare = nil
	}
	v := Value{src: r.src, depth: r.depth}
	if v.err = r.src.limits.CheckDepth(r.depth); v.err == nil && r.Type == tensorType {
		_, v.err = r.view()
	}
	if r.Type == namedType && !r.owned {
		r.Data, r.owned = slices.Clone(r.Data), true
	}
	if v.head = r.token; r.children() > 0 {
		v.inside = r.at
		v.inside.exact, v.inside.left = r.at.exact && r.at.left == r.children(), r.children()
	} else if v.err == nil {
		v.err = r.at.overrun()
	}
	if v.err == nil && len(r.stack) > 0 { // an ext has its children in a frame of their own
		v.err = r.stack[len(r.stack)-1].overrun()
	}
	return v
}

// lend gives v to code outside this package, which spends from r's budget.
func (r *reader) lend(v Value, use func(Value) error) error {
	v.budget = new(r.budget) // v may outlive r
	err := use(v)
	r.budget = *v.budget
	return err
}

// restart puts r at v.
func (r *reader) restart(v *Value) {
	r.begin()
	r.token, r.at, r.depth = v.head, v.inside, v.depth
}

// read runs f with a reader that is at v.
func (v *Value) read(f func(*reader) error) error {
	if err := v.Err(); err != nil {
		return err
	}
	r := newReader(v.src)
	defer r.release()
	r.restart(v)
	return v.wrap(mem.Guard(v.src.owner, func() error { return f(r) }))
}

func (v *Value) wrap(err error) error {
	if err == nil {
		return nil
	}
	return v.place.path().Wrap(err)
}

// move returns the value at which f leaves a reader that starts at v.
func (v Value) move(f func(*reader) error) (to Value) {
	to.err = v.read(func(r *reader) error {
		if err := f(r); err != nil {
			return err
		}
		to = r.here()
		return to.err
	})
	to.place = v.place
	return to
}

var errZeroValue = errors.New("the Value is not from any input")

// Err returns why v cannot be read, or nil.
func (v Value) Err() error {
	switch {
	case v.err != nil:
		return v.err
	case v.src == nil:
		return errZeroValue
	case v.src.owner != nil:
		return v.src.owner.Err()
	}
	return nil
}

// Path returns where v is, from the root.
func (v Value) Path() string { return v.place.path().String() }

// Kind returns what v is.
func (v Value) Kind() Kind {
	if v.Err() != nil {
		return KindInvalid
	}
	return v.head.kind()
}

// Name returns the name of a [KindNamed] value, and "" for any other.
func (v Value) Name() string {
	if v.Kind() != KindNamed {
		return ""
	}
	return v.head.name()
}

// Inner returns the value under a name. Any other value is returned as it is.
func (v Value) Inner() Value {
	if v.Kind() != KindNamed {
		return v
	}
	return v.move(func(r *reader) error { r.depth++; return r.next() })
}

// Len returns the number of items in a list or map, or along a tensor's first
// axis, or of rows in a table. Like [Value.Get], it passes through names.
func (v Value) Len() (n int, err error) {
	err = v.read(func(r *reader) error {
		if r.form() != notTabular {
			g, err := r.grid()
			if err == nil {
				n = g.Len()
			}
			return err
		}
		if err := r.container(false); err != nil {
			return err
		}
		if n = int(r.Bits); r.Type == tensorType {
			n = r.tensor.Shape()[0]
		}
		return nil
	})
	return n, err
}

// Items iterates over a list, a tensor's first axis or a table's rows. For any other
// v, the only item carries the error.
func (v Value) Items() iter.Seq2[int, Value] {
	return func(yield func(int, Value) bool) {
		list := v.move(func(r *reader) error {
			if err := r.container(false); err != nil || r.Type != format.Map {
				return err
			}
			return errors.New("a map has entries, not items")
		})
		if list.Kind() == KindTensor {
			for i := 0; i < list.head.tensor.Shape()[0] && yield(i, list.Get(i)); i++ {
			}
			return
		}
		i := -1
		list.children(func() place { i++; return place{index: i} }, func(item Value) bool { return yield(max(i, 0), item) })
	}
}

// Entries iterates over a map's keys and values, or a frame's columns, in order.
// For any other v, the only key and value carry the error.
func (v Value) Entries() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		m := v.move(func(r *reader) error {
			if err := r.unwrap(); err != nil || r.Type == format.Map {
				return err
			}
			return fmt.Errorf("%s has no entries", r.what())
		})
		var key Value
		haveKey := false
		step := func() place {
			if !haveKey {
				return place{key: "(a key)", isKey: true}
			}
			k, _ := key.Any()
			return place{key: k, isKey: true}
		}
		m.children(step, func(child Value) bool {
			if haveKey = !haveKey; haveKey {
				key = child
				return true
			}
			return yield(key, child)
		})
		if haveKey { // the walk ended on a key, so that has an error
			yield(key, key)
		}
	}
}

// children yields each child of a container. It goes on after one that cannot be
// read, as long as the next can still be found.
func (v Value) children(step func() place, yield func(Value) bool) {
	if v.Err() != nil {
		yield(v)
		return
	}
	r := newReader(v.src)
	defer r.release()
	for at := v.inside; at.left > 0; {
		var child Value
		lost := mem.Guard(v.src.owner, func() error {
			r.begin()
			r.at, r.depth = at, v.depth+1
			if child.err = r.next(); child.err == nil {
				child = r.here()
			}
			return at.skip(1)
		})
		child.place = step()
		if child.place.parent = &v.place; lost != nil {
			child.err = lost
		}
		if child.err = child.wrap(child.err); !yield(child) || lost != nil {
			return
		}
	}
}

// Unmarshal reads all of v into what target points to.
func (v Value) Unmarshal(target any) error {
	if err := v.Err(); err != nil {
		return err
	}
	r := newReader(v.src)
	defer r.release()
	r.eager = true
	return v.wrap(r.unmarshal(target, func() error { return r.load(&v) }))
}

// load is restart for reading all of v.
func (r *reader) load(v *Value) error {
	if r.restart(v); v.isRoot {
		if err := r.src.blob.CheckMetadata(); err != nil {
			return err
		}
	}
	return r.claimColumns()
}

func as[T any](v Value) (x T, err error) {
	if err = v.Unmarshal(&x); err != nil {
		x = *new(T)
	}
	return x, err
}

// Any returns v as the type that package value lists for it.
func (v Value) Any() (any, error) { return as[any](v) }

// Bool returns a bool.
func (v Value) Bool() (bool, error) { return as[bool](v) }

// Int returns a number that fits in an int64.
func (v Value) Int() (int64, error) { return as[int64](v) }

// Float returns a number that fits in a float64.
func (v Value) Float() (float64, error) { return as[float64](v) }

// Text returns a str.
func (v Value) Text() (string, error) { return as[string](v) }

// Bytes returns bytes.
func (v Value) Bytes() ([]byte, error) { return as[[]byte](v) }

// Tensor returns a view of a tensor, or of the one inside a torch tensor, a
// numpy scalar, a plain pandas series or an Arrow column of numbers.
func (v Value) Tensor() (t *tensor.Tensor, err error) {
	err = v.read(func(r *reader) (err error) {
		if r.form() == columnForm && names.IsArrow(r.name()) {
			t, err = r.columnTensor()
		} else {
			t, err = r.asTensor()
		}
		return err
	})
	return t, err
}

// MarshalOffband lets v be written again, as part of another value.
func (v Value) MarshalOffband() (any, error) { return v.Any() }

// Trusted reports whether v was opened with [Trusted].
func (v Value) Trusted() bool { return v.src != nil && v.src.trusted }

// Limits returns the limits that v was opened with.
func (v Value) Limits() format.Limits {
	if v.src == nil {
		return format.Limits{}
	}
	return v.src.limits
}

// Budget returns what one call may produce from v's whole input. Inside an
// [Unmarshaler], it is what is left to the call that is running.
func (v Value) Budget() *format.Budget {
	if v.budget != nil {
		return v.budget
	}
	if v.src == nil {
		return new(format.Budget)
	}
	return v.src.limits.Budget(v.src.inputSize)
}

// Column returns a list or 1-D tensor of numbers as a slice. The slice is a view
// of the input if the numbers lie there as Ts, and a copy if not.
func Column[T tensor.Element](v Value) (xs []T, err error) {
	err = v.read(func(r *reader) error {
		if err := r.contents(); err != nil {
			return err
		}
		t := r.tensor
		if f := r.at; r.Type == format.Array && !r.inline && f.kind == rowsFrame && f.column.Kind == format.NumberColumn {
			size := f.column.DType.Size()
			t, _ = tensor.FromBytes(f.column.Data[f.row*size:][:f.left*size], f.column.DType, []int{f.left}, tensor.C)
		} else if r.Type == tensorType {
			t, _ = r.view()
		}
		if t != nil {
			xs, _ = tensor.View[T](t)
		}
		return nil
	})
	if err != nil || xs != nil {
		return xs, err
	}
	return as[[]T](v)
}
