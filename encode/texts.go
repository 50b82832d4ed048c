package encode

import (
	"fmt"
	"io"
	"math"

	"github.com/offband-format/offband/internal/mem"
)

// Rows may share a long string, so that their blob is far larger than they are.
// Once a plan has copied copiedText bytes of strings of longText and more, it
// only refers to the rest, and they go straight to the output.
const longText, copiedText = 256, 16 << 20

// texts are the strings that belong within some bytes, in order.
type texts struct {
	list []text
	size int64
}

// A text comes before byte number at.
type text struct {
	at int
	s  string
}

func (t *texts) add(at int, s string) {
	t.list, t.size = append(t.list, text{at, s}), t.size+int64(len(s))
}

// write writes data with the strings in their places.
func (t texts) write(w io.Writer, data []byte) error {
	done := 0
	for _, next := range t.list {
		if _, err := w.Write(data[done:next.at]); err != nil {
			return err
		}
		if _, err := w.Write(mem.StringBytes(next.s)); err != nil {
			return err
		}
		done = next.at
	}
	_, err := w.Write(data[done:])
	return err
}

// appendTo appends what write writes.
func (t texts) appendTo(b, data []byte) []byte {
	done := 0
	for _, next := range t.list {
		b, done = append(append(b, data[done:next.at]...), next.s...), next.at
	}
	return append(b, data[done:]...)
}

// within returns the buffer of data with the strings in their places.
func (t texts) within(data []byte) buffer {
	if t.list == nil {
		return buffer{size: int64(len(data)), data: data}
	}
	return buffer{
		size:  int64(len(data)) + t.size,
		write: func(w io.Writer) error { return t.write(w, data) },
		into:  func(dst []byte) error { t.appendTo(dst[:0], data); return nil },
	}
}

// refers counts n more bytes of long strings, and reports whether they are past those that are copied.
func (e *encoder) refers(n int64) (bool, error) {
	e.textBytes += n
	if e.textBytes > math.MaxInt/2 { // with 32 bits
		return false, fmt.Errorf("%d bytes of strings %w", e.textBytes, errAddresses)
	}
	return e.textBytes > copiedText, nil
}
