package archive

import (
	"archive/zip"
	"hash/crc32"
	"io"

	"github.com/offband-format/offband/internal/format"
)

const (
	alignment = 64
	// A member's data follows a header of 30 bytes, its name and its extra
	// fields: its sizes, which take 20, and our padding, which has a head of 4.
	headerSize = 30 + 20 + 4
	sizesID    = 1      // zip64
	paddingID  = 0xd935 // as Android's zipalign
	version    = 45     // the first with zip64
	utf8Name   = 0x800
	firstDay   = 1<<5 | 1 // 1980-01-01, so that equal values make equal files
)

// A Writer makes a zip file whose members are stored, each at a multiple of 64.
type Writer struct {
	*zip.Writer
	budget *format.Budget
	offset int64 // of the next member's header
}

// NewWriter returns a Writer to w, whose members must fit the budget.
func NewWriter(w io.Writer, budget *format.Budget) *Writer {
	return &Writer{Writer: zip.NewWriter(w), budget: budget}
}

// Add adds a member with what write produces, and calls it twice. A reader of a
// stream, such as Java's, needs a stored member's size and CRC before its data.
func (z *Writer) Add(name string, write func(io.Writer) error) error {
	sum := &summer{budget: z.budget}
	if err := write(sum); err != nil {
		return err
	}
	z.offset += headerSize + int64(len(name))
	padding := -z.offset & (alignment - 1)
	z.offset += padding + sum.size

	size := uint64(sum.size)
	extra := le.AppendUint64(le.AppendUint64(le.AppendUint16(le.AppendUint16(nil, sizesID), 16), size), size)
	extra = le.AppendUint16(le.AppendUint16(extra, paddingID), uint16(padding))
	header := &zip.FileHeader{
		Name: name, Extra: append(extra, make([]byte, padding)...), CreatorVersion: version, ReaderVersion: version,
		Flags: utf8Name, CRC32: sum.crc, CompressedSize64: size, UncompressedSize64: size,
		ModifiedDate: firstDay, //nolint:staticcheck // CreateRaw does not look at Modified
	}
	w, err := z.CreateRaw(header)
	if err != nil {
		return err
	}
	header.Extra = nil // the directory needs no padding, and gets its own sizes
	return write(w)
}

type summer struct {
	budget *format.Budget
	size   int64
	crc    uint32
}

func (s *summer) Write(b []byte) (int, error) {
	if err := s.budget.Spend(int64(len(b))); err != nil {
		return 0, err
	}
	s.size, s.crc = s.size+int64(len(b)), crc32.Update(s.crc, crc32.IEEETable, b)
	return len(b), nil
}
