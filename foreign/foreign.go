// Package foreign opens the files that Python users already have, and writes
// them: pickles, joblib dumps, torch checkpoints, .npy and .npz, safetensors,
// Arrow IPC, and offband's own.
//
// [Open] tells the format by content and maps the file. Every format reads into
// the same [decode.Value], so one path look-up and one struct mapping serve all.
// Nothing that a file names is ever run, and an array that the file holds
// uncompressed is not copied.
//
// Some formats do not align their arrays. [tensor.View] then returns an error,
// and [tensor.Values] gives a copy.
package foreign

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/foreign/internal/source"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/mmap"
	"github.com/offband-format/offband/internal/option"
)

// A File is an open file of any format. Goroutines may share it.
type File struct {
	source      *source.Source
	data        []byte
	root        decode.Value
	format      string
	compression string
	metadata    map[string]string
	unread      error
}

// Open maps the file at path, or reads it if it is tiny, and parses its
// structure. The caller must Close it. Limits apply to opening it and to all uses
// of its value.
func Open(path string, options ...decode.Option) (f *File, err error) {
	_, err = mmap.Load(path, func(m *mmap.Mapping, file io.ReaderAt) error {
		if f, err = parse(m.Bytes(), file, options); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		f.source.Keep(m)
		return nil
	})
	return f, err
}

// Parse is like [Open], for a file's bytes. Tensors are views of data, which
// must not change until the File is closed.
func Parse(data []byte, options ...decode.Option) (*File, error) { return parse(data, nil, options) }

func parse(data []byte, file io.ReaderAt, options []decode.Option) (*File, error) {
	f := &File{source: source.New(data, file, option.Set{}.With(options).Limits), data: data}
	err := mem.Guard(nil, func() error {
		r := newReader(f, options)
		if err := r.read(data); err != nil {
			return err
		}
		return r.checkEnd()
	})
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// Root returns the file's value. It, and every tensor from it, is valid until Close.
func (f *File) Root() decode.Value { return f.root }

// Close gives back the file's memory. Values and tensors then return an error,
// and slices from [tensor.View] must no longer be used.
func (f *File) Close() error { return f.source.Close() }

// Format returns "offband", "npy", "npz", "safetensors", "arrow", "torch",
// "joblib" or "pickle". A joblib dump without arrays is a pickle.
func (f *File) Format() string { return f.format }

// Compression returns what the whole file is compressed with: "gzip", "zlib",
// "bzip2", "xz", "lzma", "lz4", "zstd", "zip", or "" for nothing.
func (f *File) Compression() string { return f.compression }

// Globals returns the classes and functions that the file's pickles name, as
// sorted "module.name". Python would import them all.
func (f *File) Globals() []string { return slices.Sorted(maps.Keys(f.source.Globals)) }

// Metadata returns the __metadata__ of a safetensors file or of a blob that was made
// from one, or nil.
func (f *File) Metadata() map[string]string { return f.metadata }

// Bytes returns the file's bytes, which are valid until Close.
func (f *File) Bytes() []byte { return f.data }

// Unread returns an error if the content is followed by bytes that are neither
// padding nor another value. Open passes over those, as Python does.
func (f *File) Unread() error { return f.unread }

// Verify checks all that the format allows and Open left out: checksums, Arrow,
// pandas and sparse data, and that nothing follows the content.
func (f *File) Verify() error { return f.source.Verify() }
