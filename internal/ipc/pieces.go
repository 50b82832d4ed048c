package ipc

import (
	"bytes"
	"io"
	"slices"
	"sort"

	"github.com/offband-format/offband/internal/mem"
)

// Pieces is bytes to be joined. Most of them are the arrays' own memory.
type Pieces struct {
	parts [][]byte
	// Size is their total length.
	Size int64
	// cuts has the parts that make each buffer, and each stretch of metadata between.
	cuts []span
}

// Cut returns a stream's buffers and the metadata between them, without padding
// or the end-of-stream marker. Only a buffer of scattered rows is copied.
func (p *Pieces) Cut() [][]byte {
	pieces := make([][]byte, len(p.cuts))
	for i, cut := range p.cuts {
		pieces[i] = p.parts[cut.lo]
		if cut.hi-cut.lo > 1 {
			pieces[i] = bytes.Join(p.parts[cut.lo:cut.hi], nil)
		}
		pieces[i] = slices.Clip(pieces[i])
	}
	return pieces
}

func (p *Pieces) add(b []byte) {
	if len(b) > 0 {
		p.parts = append(p.parts, b)
		p.Size += int64(len(b))
	}
}

// Write writes the pieces in order.
func (p *Pieces) Write(w io.Writer) error {
	for _, part := range p.parts {
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// Into copies the pieces to the start of dst. Threads share out equal stretches of
// it, whether each is part of one piece or many small ones.
func (p *Pieces) Into(dst []byte) error {
	ends, size := make([]int, len(p.parts)), 0
	for i, part := range p.parts {
		size += len(part)
		ends[i] = size
	}
	return mem.Parallel((size+mem.Share-1)/mem.Share, mem.Threads(p.Size), func(share int) error {
		at := share * mem.Share
		end := at + min(mem.Share, size-at)
		for i := sort.SearchInts(ends, at+1); at < end; i++ {
			part := p.parts[i]
			at += copy(dst[at:end], part[len(part)-(ends[i]-at):])
		}
		return nil
	})
}
