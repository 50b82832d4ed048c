package mem

import "reflect"

// Spread moves the first rows, which have type t, to the places given, and leaves
// zero values behind. The places must ascend.
func (r Rows) Spread(t reflect.Type, places []int) {
	switch kind := t.Kind(); {
	case kind == reflect.Slice:
		spread[SliceHeader](r, places)
	case kind == reflect.String:
		spread[string](r, places)
	case kind == reflect.Pointer || kind == reflect.Map:
		spread[Ptr](r, places)
	case kind <= reflect.Float64 && t.Size() == 8:
		spread[uint64](r, places)
	default:
		for i := len(places) - 1; i >= 0 && places[i] != i; i-- {
			r.At(places[i]).Value(t).Set(r.At(i).Value(t))
			r.At(i).Value(t).SetZero()
		}
	}
}

func spread[T any](r Rows, places []int) {
	var zero T
	for i := len(places) - 1; i >= 0 && places[i] != i; i-- {
		from := As[T](r.At(i))
		*As[T](r.At(places[i])), *from = *from, zero
	}
}
