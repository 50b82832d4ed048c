package archive

import (
	"archive/zip"
	"encoding/binary"
	"io"
	"math"
	"time"
)

const (
	alignment = 64
	// A member's data follows a header of 30 bytes, its name and its extra
	// fields: our padding, which has a head of 4, and package zip's time of 9.
	headerSize = 30 + 4 + 9
	paddingID  = 0xd935 // as Android's zipalign
)

// A Writer makes a zip file whose members are stored, each at a multiple of 64.
type Writer struct {
	*zip.Writer
	offset int64 // of the next member's header
}

// NewWriter returns a Writer to w.
func NewWriter(w io.Writer) *Writer { return &Writer{Writer: zip.NewWriter(w)} }

// Add adds a member with what write produces.
func (z *Writer) Add(name string, write func(io.Writer) error) error {
	z.offset += headerSize + int64(len(name))
	padding := -z.offset & (alignment - 1)
	extra := binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(nil, paddingID), uint16(padding))
	w, err := z.CreateHeader(&zip.FileHeader{
		Name: name, Extra: append(extra, make([]byte, padding)...),
		Modified: time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC), // so that equal values make equal files
	})
	if err != nil {
		return err
	}
	body := &counter{w: w}
	err = write(body)
	descriptor := int64(16)
	if body.n >= math.MaxUint32 {
		descriptor = 24
	}
	z.offset += padding + body.n + descriptor
	return err
}

type counter struct {
	w io.Writer
	n int64
}

func (c *counter) Write(b []byte) (int, error) {
	n, err := c.w.Write(b)
	c.n += int64(n)
	return n, err
}
