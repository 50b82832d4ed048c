package keys

import "math/bits"

// An Index finds keys among those that its user keeps in a list.
type Index struct {
	slots []uint64 // 32 bits of hash over a key's place plus one; zero if free
	keys  int
}

func slotsFor(keys int) int { return 1 << bits.Len(uint(keys+keys/2)) }

// Len returns one more than the place of the key added last.
func (ix *Index) Len() int { return ix.keys }

// Reset empties ix and makes room for that many keys.
func (ix *Index) Reset(keys int) {
	ix.slots, ix.keys = append(ix.slots[:0], make([]uint64, slotsFor(keys))...), 0
}

// Reserve makes room for that many keys in all.
func (ix *Index) Reserve(keys int) {
	n := slotsFor(keys)
	if n <= len(ix.slots) {
		return
	}
	slots := make([]uint64, n)
	for _, slot := range ix.slots {
		if slot != 0 {
			i := int(slot>>32) & (n - 1)
			for slots[i] != 0 {
				i = (i + 1) & (n - 1)
			}
			slots[i] = slot
		}
	}
	ix.slots = slots
}

// Place returns the place of the key that equals k, where key(i) is the key at
// place i. If there is none, it adds k at place next and returns that; or with a
// negative next, only returns it. There must be room for what is added.
func (c *Comparer) Place(ix *Index, k any, next int, key func(int) any) int {
	return c.place(ix, k, next, key, 0)
}

func (c *Comparer) place(ix *Index, k any, next int, key func(int) any, depth int) int {
	hash, mask := c.hash(k, depth)>>32, len(ix.slots)-1
	for i := int(hash) & mask; c.Err == nil; i = (i + 1) & mask {
		slot := ix.slots[i]
		if slot == 0 {
			if next >= 0 {
				ix.slots[i], ix.keys = hash<<32|uint64(next+1), next+1
			}
			break
		}
		if at := int(uint32(slot)) - 1; slot>>32 == hash && c.equal(key(at), k, depth) {
			return at
		}
	}
	return next
}
