package store

import (
	"sync"

	"github.com/offband-format/offband/internal/mmap"
	"github.com/offband-format/offband/store/internal/sys"
)

// A wholeArena is mapped when first needed, and keeps its page tables from one
// object to the next.
type wholeArena struct {
	mode    sys.Mode
	once    sync.Once
	bytes   []byte
	mapping *mmap.Mapping
	err     error
}

func (a *wholeArena) slice(c *Client, r reply) ([]byte, error) {
	a.once.Do(func() { a.bytes, a.mapping, a.err = sys.Map(c.arena, 0, c.size, a.mode) })
	if a.err != nil {
		return nil, a.err
	}
	return a.bytes[r.Offset:][:r.Size:r.Size], nil
}

func (a *wholeArena) close() {
	if a.mapping != nil {
		a.mapping.Close()
	}
}
