// Package arena manages the store's shared memory: which ranges are in use,
// and which pages exist.
package arena

import "github.com/tidwall/btree"

const (
	alignment = 64
	// A search for room looks at this many blocks and gives up, so that it
	// takes the same time among a million objects as among a thousand.
	searchLimit = 8192
	// Each evicted block becomes a file. Past this many, it is quicker to send
	// the new object to disk instead.
	victimLimit = 1024
)

// A Block is a range of the arena.
type Block[T any] struct {
	Offset, Size int64
	// Tenant is what the block holds, or nil if it is free.
	Tenant     *T
	prev, next *Block[T] // neighbours by address
}

// An Allocator hands out the smallest free range that fits. It is not safe for
// concurrent use.
type Allocator[T any] struct {
	free        *btree.BTreeG[*Block[T]]
	first, hand *Block[T]
	wanted      Block[T] // the key of a search, kept here to spare an allocation
	used        int64
}

// NewAllocator returns an allocator of the range from 0 to capacity.
func NewAllocator[T any](capacity int64) *Allocator[T] {
	all := &Block[T]{Size: capacity &^ (alignment - 1)}
	a := &Allocator[T]{first: all, hand: all}
	a.free = btree.NewBTreeGOptions(func(x, y *Block[T]) bool {
		return x.Size < y.Size || x.Size == y.Size && x.Offset < y.Offset
	}, btree.Options{NoLocks: true})
	a.free.Set(all)
	return a
}

func padded(size int64) int64 { return max(alignment, (size+alignment-1)&^(alignment-1)) }

// Used returns the size of all blocks in use.
func (a *Allocator[T]) Used() int64 { return a.used }

// Allocate returns a block of at least size bytes that starts on a multiple of
// 64, or nil if no free range is that long.
func (a *Allocator[T]) Allocate(size int64, tenant *T) (b *Block[T]) {
	size = padded(size)
	a.wanted.Size = size
	a.free.Ascend(&a.wanted, func(fit *Block[T]) bool { b = fit; return false })
	if b == nil {
		return nil
	}
	a.free.Delete(b)
	if b.Size > size {
		rest := &Block[T]{Offset: b.Offset + size, Size: b.Size - size, prev: b, next: b.next}
		if b.next != nil {
			b.next.prev = rest
		}
		b.Size, b.next = size, rest
		a.free.Set(rest)
	}
	b.Tenant = tenant
	a.used += size
	return b
}

// Free gives b back.
func (a *Allocator[T]) Free(b *Block[T]) {
	a.used -= b.Size
	b.Tenant = nil
	if b.next != nil && b.next.Tenant == nil {
		a.free.Delete(b.next)
		a.absorbNext(b)
	}
	if b.prev != nil && b.prev.Tenant == nil {
		b = b.prev
		a.free.Delete(b)
		a.absorbNext(b)
	}
	a.free.Set(b)
}

func (a *Allocator[T]) absorbNext(b *Block[T]) {
	gone := b.next
	b.Size += gone.Size
	if b.next = gone.next; b.next != nil {
		b.next.prev = b
	}
	if a.hand == gone {
		a.hand = b
	}
}

// Victims returns neighbouring tenants whose leaving would make room for size
// bytes, or nil if it finds none. Like a clock's hand, each search goes on from
// where the last one stopped. It asks movable about each tenant that it passes,
// and insists once it has searched for a while.
func (a *Allocator[T]) Victims(size int64, movable func(tenant *T, insist bool) bool) []*T {
	size = padded(size)
	var victims []*T
	var room int64
	for step := range searchLimit {
		b := a.hand
		if a.hand = b.next; a.hand == nil {
			a.hand = a.first
		}
		if b == a.first || len(victims) == victimLimit {
			victims, room = victims[:0], 0
		}
		if b.Tenant != nil {
			if !movable(b.Tenant, step >= searchLimit/2) {
				victims, room = victims[:0], 0
				continue
			}
			victims = append(victims, b.Tenant)
		}
		if room += b.Size; room >= size {
			return victims
		}
	}
	return nil
}
