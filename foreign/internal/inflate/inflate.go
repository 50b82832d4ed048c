// Package inflate decompresses into memory, within a file's limits.
//
// Two rules let honest files through and stop bombs early. Pages of zeros are
// never written, so up to a point they are free. And output that outgrows the
// input read so far is only counted, then made again once it is known to fit.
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
	"github.com/offband-format/offband/format"
)

const (
	pageSize   = 4 << 10
	blockSize  = 64 << 10
	maxSegment = 32 << 20
	minWindow  = 64 << 20 // what `xz -9` declares, however small the file
)

var (
	zeroPage [pageSize]byte
	blocks   = sync.Pool{New: func() any { return new([blockSize]byte) }}
)

// Stream decompresses data, whose full size is not known. It shows the first
// bytes to accept, which can refuse them before more work is done.
func (c *Codec) Stream(s *source.Source, data []byte, accept func(head []byte) error) ([]byte, error) {
	if c == xzCodec {
		size, err := xzSize(data)
		if err != nil {
			return nil, c.explain(err)
		}
		if err := c.Afford(s, size); err != nil {
			return nil, err
		}
	}
	var kept spool
	defer kept.free()
	var size int64
	keep := true
	err := c.each(s, data, func(block []byte, consumed int64) error {
		if size == 0 {
			if err := accept(block); err != nil {
				return err
			}
		}
		size += int64(len(block))
		if err := c.spend(s, block, size > source.OffHeap); err != nil {
			return err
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
	out, _, err := s.Alloc(size)
	if err != nil {
		return nil, err
	}
	if keep {
		kept.moveTo(out)
		return out, nil
	}
	return out, c.fill(s, out, data, func([]byte) error { return nil })
}

// Afford refuses a declared size that would be too much even if it were all zeros.
func (c *Codec) Afford(s *source.Source, size int64) error {
	if err := s.Afford(size, c.cost); err != nil {
		return fmt.Errorf("the %s data declares %d bytes: %w", c.Name, size, err)
	}
	return nil
}

// Sized decompresses data that declares its full size, which has passed Afford.
// It returns the CRC-32 too.
func (c *Codec) Sized(s *source.Source, data []byte, size int64) (out []byte, crc uint32, err error) {
	see := func(block []byte) error {
		crc = crc32.Update(crc, crc32.IEEETable, block)
		return c.spend(s, block, size >= source.OffHeap)
	}
	if size > s.Limits.Budget(int64(len(data))).Left() {
		if err := c.exactly(s, data, size, see); err != nil {
			return nil, 0, err
		}
		see = func([]byte) error { return nil }
	}
	if out, _, err = s.Alloc(size); err == nil {
		err = c.fill(s, out, data, see)
	}
	return out, crc, err
}

// fill decompresses data into out, which is zero and has just the right size.
func (c *Codec) fill(s *source.Source, out, data []byte, see func(block []byte) error) error {
	return c.exactly(s, data, int64(len(out)), func(block []byte) error {
		out = out[copySparse(out, block):]
		return see(block)
	})
}

// exactly is like each, for output that must have that size.
func (c *Codec) exactly(s *source.Source, data []byte, size int64, use func(block []byte) error) error {
	left := size
	err := c.each(s, data, func(block []byte, _ int64) error {
		if left -= int64(len(block)); left < 0 {
			return format.Corrupt("the %s data is longer than the %d bytes that it declares", c.Name, size)
		}
		return use(block)
	})
	if err == nil && left > 0 {
		return format.Corrupt("the %s data is shorter than the %d bytes that it declares", c.Name, size)
	}
	return err
}

// each passes the output to use in blocks, all full but the last, with the
// number of input bytes read so far.
func (c *Codec) each(s *source.Source, data []byte, use func(block []byte, consumed int64) error) error {
	in := bytes.NewReader(data)
	window := min(max(minWindow, s.Limits.Budget(0).Left(), 8*in.Size()), 1<<30)
	r, err := c.open(in, int(window))
	if err != nil {
		return c.explain(err)
	}
	block := blocks.Get().(*[blockSize]byte)
	defer blocks.Put(block)
	for err == nil {
		n := 0
		for n < blockSize && err == nil { // io.ReadFull would hide a cut stream
			var more int
			more, err = r.Read(block[n:])
			n += more
		}
		if err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a cut stream
			return c.explain(err)
		}
		if n > 0 {
			if err := use(block[:n], in.Size()-int64(in.Len())); err != nil {
				return err
			}
		}
	}
	return nil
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

// spend charges for a block. Only in mapped memory are pages of zeros untouched.
func (c *Codec) spend(s *source.Source, block []byte, mapped bool) error {
	var zeros int64
	for rest := block; mapped && len(rest) >= pageSize; rest = rest[pageSize:] {
		if isZero(rest[:pageSize]) {
			zeros += pageSize
		}
	}
	if err := s.Spend(int64(len(block)), zeros, c.cost); err != nil {
		return fmt.Errorf("decompressing %s: %w", c.Name, err)
	}
	return nil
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
