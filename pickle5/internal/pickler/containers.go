package pickler

import (
	"slices"

	"github.com/offband-format/offband/pickle5/internal/op"
	"github.com/offband-format/offband/pickle5/internal/want"
	"github.com/offband-format/offband/value"
)

// In these methods, own says that the parts are the caller's, so that their
// places belong in an error's path.

func (p *pickler) items(items []any, first int, own bool) {
	for i, x := range items {
		p.writeAt(x, step{index: first + i}, own)
	}
}

// A step is an index in a list, or with a negative index, a key.
type step struct {
	index int
	key   any
}

func (p *pickler) writeAt(x any, at step, own bool) {
	// Doubling copies a long pickle once, where append would five times over.
	if size := len(p.code); cap(p.code)-size < size/16 {
		p.code = slices.Grow(p.code, size)
	}
	n := len(p.path)
	if own {
		p.path = append(p.path, at)
	}
	p.write(x)
	p.path = p.path[:n]
}

func (p *pickler) tuple(items []any, own bool) {
	switch n := len(items); {
	case n == 0:
		p.op(op.EmptyTuple)
	case n <= 3:
		p.items(items, 0, own)
		p.op(op.Tuple1 + byte(n-1))
	default:
		p.op(op.Mark)
		p.items(items, 0, own)
		p.op(op.Tuple)
	}
}

// batchSize bounds the stack of whoever loads the pickle.
const batchSize = 1000

func (p *pickler) batches(items []any, code byte, own bool) {
	for first := 0; first < len(items); first += batchSize {
		p.op(op.Mark)
		p.items(items[first:min(first+batchSize, len(items))], first, own)
		p.op(code)
	}
}

func (p *pickler) entries(entries []value.Item, own bool) {
	if own {
		p.checkKeys(len(entries), func(i int) any { return entries[i].Key })
	}
	for batch := range slices.Chunk(entries, batchSize) {
		p.op(op.Mark)
		for _, entry := range batch {
			if key, ok := entry.Key.(string); ok {
				p.text(key, len(key) >= longText || len(entries) <= fewFields)
			} else {
				p.write(entry.Key)
			}
			p.writeAt(entry.Value, step{-1, entry.Key}, own)
		}
		p.op(op.SetItems)
	}
}

// checkKeys refuses keys that Python would refuse or merge.
func (p *pickler) checkKeys(n int, given func(int) any) {
	if p.unshared || n == 0 {
		return
	}
	key := func(i int) any {
		switch k := given(i); k.(type) {
		case value.Tuple, value.FrozenSet: // Stored would copy their shared parts with no limit.
			return k
		default:
			return p.keys.Stored(k)
		}
	}
	p.index.Reset(n)
	for i := range n {
		at := p.keys.Place(&p.index, key(i), i, key)
		want.NoError(p.keys.Err)
		if at != i {
			panic(want.Refuse("keys %d and %d are equal", at, i))
		}
	}
}

// metadata gives a state dict the _metadata that one of its tensors carries.
func (p *pickler) metadata(entries []value.Item) {
	for _, entry := range entries {
		if t, ok := entry.Value.(value.Torch); ok && t.Metadata != nil {
			p.write(pairs("_metadata", t.Metadata))
			p.op(op.Build)
			return
		}
	}
}
