package mem

import "reflect"

// A Map reads and fills the maps of one type.
type Map struct {
	// Entries copies the entries of the map at p into rows. Each starts with its
	// key, and has its value ValueOffset further on.
	Entries     func(p Ptr) Rows
	ValueOffset uintptr
	// Insert adds entries to the map at p, which it makes if need be.
	Insert func(p Ptr, keys, values Rows)
}

// The usual maps go without reflection, which takes several times as long.
var usualMaps = map[reflect.Type]Map{
	reflect.TypeFor[map[string]any]():     usualMap[any](),
	reflect.TypeFor[map[string]string]():  usualMap[string](),
	reflect.TypeFor[map[string]int]():     usualMap[int](),
	reflect.TypeFor[map[string]int64]():   usualMap[int64](),
	reflect.TypeFor[map[string]float64](): usualMap[float64](),
}

// MapOf returns the [Map] for a map type.
func MapOf(t reflect.Type) Map {
	if m, ok := usualMaps[reflect.MapOf(t.Key(), t.Elem())]; ok {
		return m
	}
	entry := reflect.StructOf([]reflect.StructField{{Name: "Key", Type: t.Key()}, {Name: "Value", Type: t.Elem()}})
	m := anyMap{t, reflect.SliceOf(entry)}
	return Map{m.entries, entry.Field(1).Offset, m.insert}
}

type entry[V any] struct {
	key   string
	value V
}

func usualMap[V any]() Map {
	return Map{entries[V], reflect.TypeFor[entry[V]]().Field(1).Offset, insert[V]}
}

func entries[V any](p Ptr) Rows {
	m := *As[map[string]V](p)
	list := make([]entry[V], 0, len(m))
	for key, value := range m {
		list = append(list, entry[V]{key, value})
	}
	return RowsOf(list)
}

func insert[V any](p Ptr, keys, values Rows) {
	m := As[map[string]V](p)
	if *m == nil {
		*m = make(map[string]V, keys.Len)
	}
	for i := range keys.Len {
		(*m)[*As[string](keys.At(i))] = *As[V](values.At(i))
	}
}

type anyMap struct{ typ, list reflect.Type }

func (a anyMap) entries(p Ptr) Rows {
	m := p.Value(a.typ)
	list, i := reflect.MakeSlice(a.list, m.Len(), m.Len()), 0
	for it := m.MapRange(); it.Next(); i++ {
		entry := list.Index(i)
		entry.Field(0).SetIterKey(it)
		entry.Field(1).SetIterValue(it)
	}
	return Rows{PtrOf(list), a.list.Elem().Size(), i}
}

func (a anyMap) insert(p Ptr, keys, values Rows) {
	m := p.Value(a.typ)
	if m.IsNil() {
		m.Set(reflect.MakeMapWithSize(a.typ, keys.Len))
	}
	ks, vs := keys.Value(a.typ.Key()), values.Value(a.typ.Elem())
	for i := range keys.Len {
		m.SetMapIndex(ks.Index(i), vs.Index(i))
	}
}
