package encode

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/bits"
	"reflect"
	"slices"
	"strings"

	"github.com/offband-format/offband/internal/mem"
)

// sorter returns a function that sorts a list of where keys of type t are.
func sorter(t reflect.Type) func([]mem.Ptr) {
	order := func(a, b mem.Ptr) int { return compare(a.Value(t), b.Value(t)) }
	switch t.Kind() {
	case reflect.String:
		return func(keys []mem.Ptr) { sortStrings(keys, 4) }
	case reflect.Int:
		order = compareAs[int]
	case reflect.Int64:
		order = compareAs[int64]
	}
	return func(keys []mem.Ptr) { slices.SortFunc(keys, order) }
}

// sortStrings sorts many strings as numbers, which is several times quicker. Each
// number has the first bytes in which the strings differ, above the string's place.
// Those that tie go through another round.
func sortStrings(keys []mem.Ptr, rounds int) {
	if len(keys) <= 32 || rounds == 0 {
		slices.SortFunc(keys, compareStrings)
		return
	}
	shared, place := sharedPrefix(keys), uint64(1)<<bits.Len(uint(len(keys)))-1
	numbers, unsorted := make([]uint64, len(keys)), slices.Clone(keys)
	for i, key := range keys {
		var head [8]byte
		copy(head[:], (*mem.As[string](key))[shared:])
		numbers[i] = binary.BigEndian.Uint64(head[:])&^place | uint64(i)
	}
	slices.Sort(numbers)
	from := 0
	for i, n := range numbers {
		keys[i] = unsorted[n&place]
		if i+1 < len(keys) && numbers[i+1]|place == n|place {
			continue
		}
		if i > from {
			sortStrings(keys[from:i+1], rounds-1)
		}
		from = i + 1
	}
}

func sharedPrefix(keys []mem.Ptr) int {
	prefix := *mem.As[string](keys[0])
	for _, key := range keys {
		s, n := *mem.As[string](key), 0
		for n < min(len(s), len(prefix)) && s[n] == prefix[n] {
			n++
		}
		prefix = prefix[:n]
	}
	return len(prefix)
}

func compareStrings(a, b mem.Ptr) int { return strings.Compare(*mem.As[string](a), *mem.As[string](b)) }

func compareAs[T cmp.Ordered](a, b mem.Ptr) int { return cmp.Compare(*mem.As[T](a), *mem.As[T](b)) }

func compare(a, b reflect.Value) int {
	if a.Kind() == reflect.Interface {
		a, b = a.Elem(), b.Elem()
	}
	switch {
	case a.Kind() != b.Kind():
		return cmp.Compare(a.Kind(), b.Kind())
	case a.CanInt():
		return cmp.Compare(a.Int(), b.Int())
	case a.CanUint():
		return cmp.Compare(a.Uint(), b.Uint())
	case a.CanFloat():
		return cmp.Compare(a.Float(), b.Float())
	case a.Kind() == reflect.Array && a.Type() == b.Type():
		for i := range a.Len() {
			if order := compare(a.Index(i), b.Index(i)); order != 0 {
				return order
			}
		}
		return 0
	}
	return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
}
