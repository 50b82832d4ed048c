package mem

import "unsafe"

// A Slab hands out short slices of one array, to spare each an allocation. Its
// arrays start small and grow, so that a small value wastes little.
type Slab[T any] struct {
	array []T
	used  int
}

// Take returns n zero values, with no spare capacity. n must not be 0.
func (s *Slab[T]) Take(n int) []T {
	const least, most = 4, 64
	if n > len(s.array)-s.used {
		if n > most/4 {
			return make([]T, n)
		}
		s.array, s.used = make([]T, max(n, least, min(4*len(s.array), most))), 0
	}
	s.used += n
	return s.array[s.used-n : s.used : s.used]
}

// Box returns an interface with the type of like, whose value is what p points
// to. That must never change, and the type must be [Indirect].
func Box[T any](like any, p *T) any {
	(*[2]unsafe.Pointer)(unsafe.Pointer(&like))[1] = unsafe.Pointer(p)
	return like
}
