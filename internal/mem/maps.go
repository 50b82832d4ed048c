package mem

import (
	"reflect"
	"slices"
)

// A Map reads and fills the maps of one type. Their entries pass through rows,
// each of which starts with its key.
type Map interface {
	// ValueOffset returns where in a row its value is.
	ValueOffset() uintptr
	// Entries copies the entries of the map at p into rows.
	Entries(p Ptr, room *Room) Rows
	// Blank returns n rows of zero values.
	Blank(n int, room *Room) Rows
	// Insert adds rows to the map at p, which it makes if need be.
	Insert(p Ptr, rows Rows)
	// Release gives back the latest rows that were taken from room.
	Release(rows Rows, room *Room)
}

// A Finder is a [Map] in which keys are quick to look up.
type Finder interface {
	// Len returns the number of entries in the map at p.
	Len(p Ptr) int
	// Find returns a row with the value of each key, if the map at p has them all.
	// The map's keys must be strings, and there must be at least one.
	Find(p Ptr, keys []string, room *Room) (Rows, bool)
}

// Room is memory for the rows of maps, to be used again and again.
type Room struct {
	// stacks has a *[]entry for each [usualMap].
	stacks [keyShapes * valueShapes]any
	taken  int
}

// Reset drops any rows that a panic has kept from being released.
func (r *Room) Reset() {
	if r.taken != 0 {
		*r = Room{}
	}
}

const keyShapes, valueShapes = 3, 8

// MapOf returns the [Map] for a map type.
//
// Reflection takes several times as long as a plain loop. So a map with usual
// keys and values is treated as one whose types lie in memory and hash as its
// own do, such as map[string]uint32 for map[Name]float32.
func MapOf(t reflect.Type) Map {
	var m Map
	switch key := t.Key(); {
	case reflect.PointerTo(key).NumMethod()+reflect.PointerTo(t.Elem()).NumMethod() > 0:
		// A method may keep its pointer into a row, so the rows cannot be used again.
	case key.Kind() == reflect.String:
		m = usualMapOf[string](t.Elem(), 0)
	case key.Kind() <= reflect.Uintptr && key.Size() == 8:
		m = usualMapOf[uint64](t.Elem(), valueShapes)
	case key.Kind() <= reflect.Uintptr && key.Size() == 4:
		m = usualMapOf[uint32](t.Elem(), 2*valueShapes)
	}
	if m != nil {
		return m
	}
	row := reflect.StructOf([]reflect.StructField{{Name: "Key", Type: t.Key()}, {Name: "Value", Type: t.Elem()}})
	return &anyMap{t, row, Maker(row)}
}

func usualMapOf[K comparable](value reflect.Type, first int) Map {
	switch kind := value.Kind(); {
	case kind == reflect.Interface && value.NumMethod() == 0:
		return &usualMap[K, any]{first}
	case kind == reflect.String:
		return &usualMap[K, string]{first + 1}
	case kind == reflect.Pointer || kind == reflect.Map:
		return &usualMap[K, Ptr]{first + 2}
	case kind == reflect.Slice:
		return &usualMap[K, SliceHeader]{first + 3}
	case kind <= reflect.Float64 && value.Size() == 8:
		return &usualMap[K, uint64]{first + 4}
	case kind <= reflect.Float64 && value.Size() == 4:
		return &usualMap[K, uint32]{first + 5}
	case kind <= reflect.Float64 && value.Size() == 1:
		return &usualMap[K, uint8]{first + 6}
	case value == reflect.TypeFor[struct{}]():
		return &usualMap[K, struct{}]{first + 7}
	}
	return nil
}

type usualMap[K comparable, V any] struct{ stack int }

type entry[K, V any] struct {
	key   K
	value V
}

func (*usualMap[K, V]) ValueOffset() uintptr { return reflect.TypeFor[entry[K, V]]().Field(1).Offset }

func (u *usualMap[K, V]) take(n int, room *Room) []entry[K, V] {
	stack, ok := room.stacks[u.stack].(*[]entry[K, V])
	if !ok {
		stack = new([]entry[K, V])
		room.stacks[u.stack] = stack
	}
	used := len(*stack)
	if cap(*stack)-used < n { // the rows that are in use stay where they are
		*stack = slices.Grow([]entry[K, V](nil), 2*used+n)
	}
	*stack = (*stack)[:used+n]
	room.taken++
	return (*stack)[used:]
}

func (u *usualMap[K, V]) Blank(n int, room *Room) Rows { return RowsOf(u.take(n, room)) }

func (u *usualMap[K, V]) Entries(p Ptr, room *Room) Rows {
	m := *As[map[K]V](p)
	list, i := u.take(len(m), room), 0
	for key, value := range m {
		list[i].key, list[i].value = key, value
		if i++; i == len(list) { // looking for more takes as long as finding one
			break
		}
	}
	return RowsOf(list)
}

func (*usualMap[K, V]) Len(p Ptr) int { return len(*As[map[K]V](p)) }

func (u *usualMap[K, V]) Find(p Ptr, keys []string, room *Room) (Rows, bool) {
	m := *As[map[string]V](p)
	first, ok := m[keys[0]]
	if !ok {
		return Rows{}, false
	}
	list := u.take(len(keys), room)
	list[0].value = first
	for i := 1; i < len(list); i++ {
		if list[i].value, ok = m[keys[i]]; !ok {
			u.Release(RowsOf(list), room)
			return Rows{}, false
		}
	}
	return RowsOf(list), true
}

func (u *usualMap[K, V]) Release(rows Rows, room *Room) {
	stack := room.stacks[u.stack].(*[]entry[K, V])
	clear(Slice[entry[K, V]](rows.First, rows.Len))
	*stack = (*stack)[:len(*stack)-rows.Len]
	room.taken--
}

func (*usualMap[K, V]) Insert(p Ptr, rows Rows) {
	m := As[map[K]V](p)
	if *m == nil {
		*m = make(map[K]V, rows.Len)
	}
	for _, row := range Slice[entry[K, V]](rows.First, rows.Len) {
		(*m)[row.key] = row.value
	}
}

// An anyMap's rows are never used again, as a plan may refer to arrays in them.
type anyMap struct {
	typ, row reflect.Type
	make     func(n int) Rows
}

func (a *anyMap) ValueOffset() uintptr      { return a.row.Field(1).Offset }
func (a *anyMap) Blank(n int, _ *Room) Rows { return a.make(n) }
func (*anyMap) Release(Rows, *Room)         {}

func (a *anyMap) Entries(p Ptr, _ *Room) Rows {
	m := p.Value(a.typ)
	rows := a.make(m.Len())
	list, it := rows.Value(a.row), m.MapRange()
	for i := 0; it.Next(); i++ {
		row := list.Index(i)
		row.Field(0).SetIterKey(it)
		row.Field(1).SetIterValue(it)
	}
	return rows
}

func (a *anyMap) Insert(p Ptr, rows Rows) {
	m, list := p.Value(a.typ), rows.Value(a.row)
	if m.IsNil() {
		m.Set(reflect.MakeMapWithSize(a.typ, rows.Len))
	}
	for i := range rows.Len {
		row := list.Index(i)
		m.SetMapIndex(row.Field(0), row.Field(1))
	}
}
