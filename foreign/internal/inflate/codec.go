package inflate

import (
	"bytes"
	"compress/bzip2"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"
	"github.com/ulikunitz/xz/lzma"
)

// A Codec is one way of compressing.
type Codec struct {
	Name string
	// cost is roughly how many times slower than deflate it makes zeros.
	cost int64
	// open refuses a stream that declares a dictionary larger than window.
	open func(r *bytes.Reader, window int) (io.Reader, error)
}

// Deflate is the codec of zip members.
var Deflate = &Codec{"deflate", 1, func(r *bytes.Reader, _ int) (io.Reader, error) { return flate.NewReader(r), nil }}

var (
	bzip2Codec = &Codec{"bzip2", 12, func(r *bytes.Reader, _ int) (io.Reader, error) { return bzip2.NewReader(r), nil }}
	zstdCodec  = &Codec{"zstd", 1, func(r *bytes.Reader, window int) (io.Reader, error) {
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(uint64(window)))
	}}
	gzipCodec = &Codec{"gzip", 1, func(r *bytes.Reader, _ int) (io.Reader, error) { return gzip.NewReader(r) }}
	zlibCodec = &Codec{"zlib", 1, func(r *bytes.Reader, _ int) (io.Reader, error) { return zlib.NewReader(r) }}
	lz4Codec  = &Codec{"lz4", 1, func(r *bytes.Reader, _ int) (io.Reader, error) { return lz4.NewReader(r), nil }}
	xzCodec   = &Codec{"xz", 4, func(r *bytes.Reader, window int) (io.Reader, error) {
		return xz.ReaderConfig{DictCap: window}.NewReader(r)
	}}
	lzmaCodec = &Codec{"lzma", 16, func(r *bytes.Reader, window int) (io.Reader, error) {
		return lzma.ReaderConfig{DictCap: window}.NewReader(r)
	}}
	zfileCodec = &Codec{"zlib", 1, openZFile}
)

// openZFile reads what joblib wrote before 0.10: "ZF", a length in 19
// characters, perhaps a space, then zlib, which has its own checksum.
func openZFile(r *bytes.Reader, _ int) (io.Reader, error) {
	var head [22]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, err
	}
	if head[21] != ' ' {
		_ = r.UnreadByte() // cannot fail after a read
	}
	return zlib.NewReader(r)
}

var magics = []struct {
	prefix string
	codec  *Codec
}{
	{"\x1f\x8b", gzipCodec},
	{"\x78\x01", zlibCodec},
	{"\x78\x5e", zlibCodec},
	{"\x78\x9c", zlibCodec},
	{"\x78\xda", zlibCodec},
	{"BZh", bzip2Codec},
	{"\xfd7zXZ\x00", xzCodec},
	{"\x5d\x00", lzmaCodec},
	{"\x04\x22\x4d\x18", lz4Codec},
	{"\x28\xb5\x2f\xfd", zstdCodec},
	{"ZF0x", zfileCodec},
}

// Detect returns the codec whose magic number starts data, or nil.
func Detect(data []byte) *Codec {
	for _, m := range magics {
		if bytes.HasPrefix(data, []byte(m.prefix)) {
			return m.codec
		}
	}
	return nil
}
