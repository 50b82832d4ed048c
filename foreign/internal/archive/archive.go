// Package archive reads the members of a zip file in place.
package archive

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"strings"

	"github.com/offband-format/offband/foreign/internal/inflate"
	"github.com/offband-format/offband/foreign/internal/source"
	"github.com/offband-format/offband/format"
	"github.com/offband-format/offband/internal/mem"
)

// memberCost is about the memory of one entry of the directory.
const memberCost = 512

// An Archive is an open zip file.
type Archive struct {
	// Members is in the file's order, without folders and macOS's side files.
	Members []Member
	// OptionalCRC makes a CRC of zero mean that none was computed.
	OptionalCRC bool

	source *source.Source
}

// A Member is one file of an Archive.
type Member struct {
	Name string
	// Data is set by [Archive.Load].
	Data []byte

	raw  []byte
	file *zip.File
}

// Is reports whether data starts as a zip file does.
func Is(data []byte) bool {
	return bytes.HasPrefix(data, []byte("PK\x03\x04")) || bytes.HasPrefix(data, []byte("PK\x05\x06"))
}

// Open reads the directory of a zip file.
func Open(s *source.Source, data []byte) (*Archive, error) {
	// A directory is in proportion to its file, unless that was itself compressed.
	if int64(len(data)) > s.Size {
		if err := s.Budget.SpendEach(bytes.Count(data, []byte("PK\x01\x02")), memberCost); err != nil {
			return nil, err
		}
	}
	from := &struct{ io.ReaderAt }{bytes.NewReader(data)}
	r, err := zip.NewReader(from, int64(len(data)))
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // names are never used as paths
		return nil, fmt.Errorf("%w: the directory at the end of the zip file is missing or damaged", format.ErrTruncated)
	}
	from.ReaderAt = s.Scattered(data, len(r.File)) // for the header before each member
	a := &Archive{source: s, Members: make([]Member, 0, len(r.File))}
	unclaimed := uint64(len(data))
	for _, f := range r.File {
		if strings.HasSuffix(f.Name, "/") || strings.HasPrefix(f.Name, "__MACOSX/") {
			continue
		}
		start, err := f.DataOffset()
		if err != nil || uint64(start) > uint64(len(data)) || f.CompressedSize64 > uint64(int64(len(data))-start) {
			return nil, format.Corrupt("zip member %.80q is not where the directory says", f.Name)
		}
		if f.CompressedSize64 > unclaimed {
			return nil, format.Corrupt("zip member %.80q overlaps another", f.Name)
		}
		unclaimed -= f.CompressedSize64
		end := start + int64(f.CompressedSize64)
		a.Members = append(a.Members, Member{Name: f.Name, raw: data[start:end:end], file: f})
	}
	return a, nil
}

// Load sets every member's Data. A stored member is a view, and its CRC is
// left to Verify; the others are decompressed, in parallel, and checked.
func (a *Archive) Load() error {
	var packed []*Member
	var total int64
	for i := range a.Members {
		m := &a.Members[i]
		switch size := m.file.UncompressedSize64; {
		case m.file.Flags&1 != 0:
			return m.Wrap(errors.New("it is encrypted"))
		case m.file.Method == zip.Store && size == uint64(len(m.raw)):
			m.Data = m.raw
		case m.file.Method == zip.Store || size > uint64(math.MaxInt64-total):
			return m.Wrap(format.Corrupt("it declares a false size, %d bytes", size))
		case m.file.Method != zip.Deflate:
			return m.Wrap(fmt.Errorf("zip compression method %d is not supported, only deflate", m.file.Method))
		default:
			packed, total = append(packed, m), total+int64(size)
		}
	}
	if err := inflate.Deflate.Afford(a.source, total); err != nil {
		return err
	}
	a.source.Defer(a.verify)
	defer a.source.Credit()
	// Decompressing is some tens of times the work of copying.
	return mem.Parallel(len(packed), mem.Threads(min(total, math.MaxInt32)*16), func(i int) (err error) {
		m := packed[i]
		var crc uint32
		if m.Data, crc, err = inflate.Deflate.Sized(a.source, m.raw, int64(m.file.UncompressedSize64)); err != nil {
			return m.Wrap(err)
		}
		return a.compare(m, crc)
	})
}

func (a *Archive) verify() error {
	var total int64
	for _, m := range a.Members {
		total += int64(len(m.raw))
	}
	return mem.Parallel(len(a.Members), mem.Threads(total), func(i int) error { return a.Check(&a.Members[i]) })
}

// Check checks the CRC of a member, unless Load has.
func (a *Archive) Check(m *Member) error {
	if m.file.Method != zip.Store {
		return nil
	}
	return a.compare(m, crc32.ChecksumIEEE(m.raw))
}

func (a *Archive) compare(m *Member, crc uint32) error {
	if crc == m.file.CRC32 || a.OptionalCRC && m.file.CRC32 == 0 {
		return nil
	}
	return m.Wrap(format.Corrupt("its CRC-32 checksum does not match"))
}

// Wrap adds the member's name to an error.
func (m *Member) Wrap(err error) error { return fmt.Errorf("zip member %.80q: %w", m.Name, err) }
