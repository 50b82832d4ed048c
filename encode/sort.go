package encode

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/bits"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/offband-format/offband/internal/mem"
)

// Keys that are strings or integers are sorted as numbers, by their bits, which
// is several times quicker than comparing them.

// A rank is where a key is among the rows, and a number that sorts as it does.
// For a string that is eight of its bytes.
type rank struct {
	number uint64
	row    int
}

// A sorter puts the keys of a map in order. It keeps its memory.
type sorter struct {
	keys mem.Rows
	// text is set if the keys are strings, which may differ beyond their numbers.
	text  bool
	ranks []rank
	// faulted is set if another thread has found a key's memory gone.
	faulted atomic.Bool
}

// Insertion is the quickest way to sort this many.
const fewKeys = 24

// sorted lists where the keys, of type t, are in order.
func (e *encoder) sorted(keys mem.Rows, t reflect.Type, kind reflect.Kind) ([]mem.Ptr, error) {
	places := e.places(keys.Len)
	if kind != reflect.String && (kind < reflect.Int || kind > reflect.Uint64) {
		for i := range places {
			places[i] = keys.At(i)
		}
		slices.SortFunc(places, func(a, b mem.Ptr) int { return compare(a.Value(t), b.Value(t)) })
		return places, nil
	}
	s := &e.sorter
	if len(s.ranks) < 2*keys.Len {
		s.ranks = make([]rank, 2*keys.Len)
	}
	s.keys, s.text = keys, kind == reflect.String
	ranks := s.ranks[:keys.Len]
	if s.text {
		for i := range ranks {
			ranks[i] = rank{firstBytes(*mem.As[string](keys.At(i))), i}
		}
	} else {
		rankIntegers(ranks, keys, t.Size(), kind <= reflect.Int64)
	}
	depth := 0
	if s.text && keys.Len > fewKeys {
		// Bytes that all the keys start with would waste the numbers' room.
		if shared := bits.LeadingZeros64(differingBits(ranks)) / 8; shared > 1 {
			depth = shared
			s.advance(ranks, depth)
		}
	}
	s.sort(ranks, s.ranks[keys.Len:2*keys.Len], progress{depth: depth})
	for i, r := range ranks {
		places[i] = keys.At(r.row)
	}
	s.keys = mem.Rows{}
	if s.faulted.Load() {
		s.faulted.Store(false)
		return nil, mem.ErrFault
	}
	return places, nil
}

func rankIntegers(ranks []rank, keys mem.Rows, size uintptr, signed bool) {
	var sign uint64
	if signed {
		sign = 1 << (8*size - 1)
	}
	for i := range ranks {
		var n uint64
		switch p := keys.At(i); size {
		case 8:
			n = *mem.As[uint64](p)
		case 4:
			n = uint64(*mem.As[uint32](p))
		case 2:
			n = uint64(*mem.As[uint16](p))
		default:
			n = uint64(*mem.As[uint8](p))
		}
		ranks[i] = rank{n ^ sign, i}
	}
}

// firstBytes returns the first eight bytes of s as a number, with zeros for those it lacks.
func firstBytes(s string) uint64 {
	switch b, n := mem.StringBytes(s), len(s); {
	case n >= 8:
		return binary.BigEndian.Uint64(b)
	case n >= 4:
		return uint64(binary.BigEndian.Uint32(b))<<32 | uint64(binary.BigEndian.Uint32(b[n-4:]))<<((64-8*n)&63)
	case n > 0:
		return uint64(b[0])<<56 | uint64(b[n/2])<<((56-8*(n/2))&63) | uint64(b[n-1])<<((64-8*n)&63)
	}
	return 0
}

func (s *sorter) key(r rank) string { return *mem.As[string](s.keys.At(r.row)) }

// progress says how far the sorting of some ranks has come.
type progress struct {
	// depth is how many bytes of their strings come before those in their numbers.
	depth int
	deals int
}

// Keys such as a, aa, aaa and so on leave one by one, and each deal takes stack.
const maxDeals = 24

// sort orders ranks. spare is as long.
func (s *sorter) sort(ranks, spare []rank, done progress) {
	if len(ranks) <= fewKeys {
		s.insert(ranks)
		return
	}
	differing := differingBits(ranks)
	for differing == 0 && s.advance(ranks, done.depth+8) { // only strings can tie
		done.depth, differing = done.depth+8, differingBits(ranks)
	}
	done.deals++
	// Deal the ranks into piles by the highest bits in which they differ.
	switch n := len(ranks); {
	case differing == 0 || done.deals > maxDeals:
		slices.SortFunc(ranks, func(a, b rank) int { return strings.Compare(s.key(a), s.key(b)) })
	case n <= 1<<6:
		s.deal(ranks, spare, done, differing, make([]int, 1<<6))
	case n <= 1<<9:
		s.deal(ranks, spare, done, differing, make([]int, 1<<8))
	default:
		s.deal(ranks, spare, done, differing, make([]int, 1<<11))
	}
}

// deal has a pile for each value of some bits, as many as ends has room for.
func (s *sorter) deal(ranks, spare []rank, done progress, differing uint64, ends []int) {
	mask := uint64(len(ends) - 1)
	shift := max(bits.Len64(differing)-bits.Len64(mask), 0) & 63
	for _, r := range ranks {
		ends[r.number>>shift&mask]++
	}
	total, largest := 0, 0
	for i, count := range ends {
		ends[i], total, largest = total, total+count, max(largest, count)
	}
	copy(spare, ranks)
	for _, r := range spare[:len(ranks)] {
		end := &ends[r.number>>shift&mask]
		ranks[*end] = r
		*end++
	}
	threads := mem.Threads(int64(len(ranks)) * keyWork)
	switch {
	case largest <= fewKeys:
		s.insert(ranks)
	case threads == 1:
		s.finish(ranks, spare, done, 0, ends)
	default:
		s.finishInParallel(ranks, spare, done, slices.Clone(ends), threads)
	}
}

// Sorting a key takes about as long as copying this many bytes.
const keyWork = 128

// finish sorts the piles from start on. Small ones that follow each other take one pass.
func (s *sorter) finish(ranks, spare []rank, done progress, start int, ends []int) {
	small := start
	for _, end := range ends {
		if end-start > fewKeys {
			s.insert(ranks[small:start])
			s.sort(ranks[start:end], spare[start:end], done)
			small = end
		}
		start = end
	}
	s.insert(ranks[small:start])
}

func (s *sorter) finishInParallel(ranks, spare []rank, done progress, ends []int, threads int) {
	const piles = 8
	starts := append([]int{0}, ends...)
	err := mem.Parallel(len(ends)/piles, threads, func(i int) error {
		s.finish(ranks, spare, done, starts[i*piles], ends[i*piles:][:piles])
		return nil
	})
	if err != nil {
		s.faulted.Store(true)
	}
}

func differingBits(ranks []rank) (differing uint64) {
	first := ranks[0].number
	for _, r := range ranks {
		differing |= r.number ^ first
	}
	return differing
}

// advance ranks strings by their bytes from depth on. It reports whether any has some.
func (s *sorter) advance(ranks []rank, depth int) (more bool) {
	for i, r := range ranks {
		key := s.key(r)
		ranks[i].number, more = firstBytes(key[min(depth, len(key)):]), more || len(key) > depth
	}
	return more
}

func (s *sorter) insert(ranks []rank) {
	for i := 1; i < len(ranks); i++ {
		r, j := ranks[i], i
		for ; j > 0 && r.number < ranks[j-1].number; j-- {
			ranks[j] = ranks[j-1]
		}
		for ; j > 0 && r.number == ranks[j-1].number && s.key(r) < s.key(ranks[j-1]); j-- {
			ranks[j] = ranks[j-1]
		}
		ranks[j] = r
	}
}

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
