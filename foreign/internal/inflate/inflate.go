// Package inflate decompresses into memory, within a file's limits.
//
// A mask of ones and a bomb differ only in size, so the limit is on the size. A
// declared size is refused at once. Where there is none, output that outgrows the
// input read so far is only counted, then made again once it is known to fit.
// Pages of zeros are never written, and so take no memory.
package inflate

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz/lzma"

	"github.com/offband-format/offband/foreign/internal/source"
	"github.com/offband-format/offband/internal/format"
)

const (
	// BlockSize is how much is decompressed at a time.
	BlockSize  = 64 << 10
	pageSize   = 4 << 10
	maxSegment = 32 << 20
	minWindow  = 64 << 20 // what `xz -9` declares, however small the file
)

var (
	zeroPage [pageSize]byte
	blocks   = sync.Pool{New: func() any { return new([BlockSize]byte) }}
)

// Stream decompresses data, whose full size is not known. It shows the first
// bytes to accept, which can refuse them before more work is done.
func (c *Codec) Stream(s *source.Source, data []byte, accept func(head []byte) error) ([]byte, error) {
	if c == xzCodec {
		size, err := xzSize(data)
		if err != nil {
			return nil, c.explain(err)
		}
		if err := s.Afford(size, c.cost); err != nil {
			return nil, c.tooLarge(size, err)
		}
	}
	var kept spool
	defer kept.free()
	var size int64
	keep := true
	rest, err := c.each(s, data, func(block []byte, consumed int64) error {
		if size == 0 {
			if err := accept(block); err != nil {
				return err
			}
		}
		size += int64(len(block))
		if err := s.Inflating(int64(len(block)), c.cost); err != nil {
			return fmt.Errorf("decompressing %s: %w", c.Name, err)
		}
		if keep = keep && size <= s.Limits.Budget(consumed).Left(); !keep {
			kept.free()
			return nil
		}
		return kept.add(s, block)
	})
	if err != nil {
		return nil, err
	}
	s.Ignore(rest, "the "+c.Name+" data")
	out, _, err := s.Alloc(size)
	if err != nil {
		return nil, err
	}
	if keep {
		kept.moveTo(out)
		return out, nil
	}
	_, err = c.Into(s, out, data)
	return out, err
}

// Declare charges for data that says how large it will be.
func (c *Codec) Declare(s *source.Source, size int64) error {
	if err := s.Inflating(size, c.cost); err != nil {
		return c.tooLarge(size, err)
	}
	return nil
}

func (c *Codec) tooLarge(size int64, err error) error {
	return fmt.Errorf("the %s data declares %d bytes: %w", c.Name, size, err)
}

// Head decompresses the start of data into head.
func (c *Codec) Head(data, head []byte) error {
	r, err := c.open(bytes.NewReader(data), minWindow)
	if err == nil {
		_, err = io.ReadFull(r, head)
	}
	if err != nil {
		return c.explain(err)
	}
	return nil
}

// Into decompresses data into out, which is zero and must have just the right
// size, and returns the CRC-32.
func (c *Codec) Into(s *source.Source, out, data []byte) (crc uint32, err error) {
	left := out
	_, err = c.each(s, data, func(block []byte, _ int64) error {
		if len(block) > len(left) {
			return format.Corrupt("the %s data is longer than the %d bytes that it declares", c.Name, len(out))
		}
		left, crc = left[copySparse(left, block):], crc32.Update(crc, crc32.IEEETable, block)
		return nil
	})
	if err == nil && len(left) > 0 {
		err = format.Corrupt("the %s data is shorter than the %d bytes that it declares", c.Name, len(out))
	}
	return crc, err
}

// each passes the output to use in blocks, all full but the last, with the
// number of input bytes read so far. It returns the input after the end.
func (c *Codec) each(s *source.Source, data []byte, use func(block []byte, consumed int64) error) (rest []byte, err error) {
	in := bytes.NewReader(data)
	window := min(max(minWindow, s.Limits.Budget(0).Left(), 8*in.Size()), 1<<30)
	r, err := c.open(in, int(window))
	if err != nil {
		return nil, c.explain(err)
	}
	block := blocks.Get().(*[BlockSize]byte)
	defer blocks.Put(block)
	for err == nil {
		n := 0
		for n < BlockSize && err == nil { // io.ReadFull would hide a cut stream
			var more int
			more, err = r.Read(block[n:])
			n += more
		}
		if err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a cut stream
			return nil, c.explain(err)
		}
		if n > 0 {
			if err := use(block[:n], in.Size()-int64(in.Len())); err != nil {
				return nil, err
			}
		}
	}
	return data[len(data)-in.Len():], nil
}

func (c *Codec) explain(err error) error {
	var dictionary *lzma.ErrDictSize
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w: the %s data is cut short", format.ErrTruncated, c.Name)
	case errors.As(err, &dictionary), errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fmt.Errorf("%w: the %s dictionary is larger than the floor of the expansion limit: %w", format.ErrLimit, c.Name, err)
	}
	return format.Corrupt("%s: %w", c.Name, err)
}

func isZero(page []byte) bool { return bytes.Equal(page, zeroPage[:len(page)]) }

// copySparse copies src to the start of dst, which is zero, skipping pages of zeros.
func copySparse(dst, src []byte) int {
	for at := 0; at < len(src); at += pageSize {
		if page := src[at:min(at+pageSize, len(src))]; !isZero(page) {
			copy(dst[at:], page)
		}
	}
	return len(src)
}

// A spool holds output of unknown size in segments, which are given back one
// by one as they are joined.
type spool []segment

type segment struct {
	data []byte
	free func()
}

func (p *spool) add(s *source.Source, block []byte) error {
	n := len(*p)
	if n == 0 || cap((*p)[n-1].data)-len((*p)[n-1].data) < len(block) {
		size := len(block)
		if n > 0 {
			size = min(4*cap((*p)[n-1].data), maxSegment)
		}
		data, free, err := s.Alloc(int64(size))
		if err != nil {
			return err
		}
		*p = append(*p, segment{data[:0:size], free})
	}
	last := &(*p)[len(*p)-1]
	used := len(last.data)
	last.data = last.data[:used+len(block)]
	copySparse(last.data[used:], block)
	return nil
}

func (p *spool) moveTo(out []byte) {
	for _, seg := range *p {
		out = out[copySparse(out, seg.data):]
		seg.free()
	}
	*p = nil
}

func (p *spool) free() {
	for _, seg := range *p {
		seg.free()
	}
	*p = nil
}
