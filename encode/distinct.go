package encode

import (
	"reflect"

	"github.com/offband-format/offband/internal/keys"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/value"
)

// distinct runs write, which writes n keys, and then fails if a reader would take
// two of them for one. The writing comes first, as that finds cycles.
func (e *encoder) distinct(n int, key func(i int) any, write func() error) error {
	for i := 0; i < n && e.written == nil; i++ {
		switch key(i).(type) {
		case string, int, int64:
		default:
			e.written = map[any]any{}
			defer func() { e.written = nil }()
		}
	}
	if err := write(); err != nil {
		return err
	}
	return keys.Distinct(n, key, e.writtenAs)
}

// writtenAs returns what m's method gave when m was written, so that it runs only once.
func (e *encoder) writtenAs(m value.Marshaler) (any, error) {
	x, t := any(m), reflect.TypeOf(m)
	p := mem.Boxed(&x, mem.Indirect(t))
	if t.Kind() == reflect.Pointer {
		t, p = t.Elem(), p.Deref()
	}
	if standIn, ok := e.written[identity(t, p)]; ok {
		return standIn, nil
	}
	return m.MarshalOffband()
}

// identity returns a map key for the t at p: the value if Go can compare it, or else its place.
func identity(t reflect.Type, p mem.Ptr) any {
	v := p.Value(t)
	if v.Comparable() {
		return v.Interface()
	}
	return v.Addr().Interface()
}
