package fuzz

import (
	"archive/zip"
	"bytes"
	"io"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/foreign"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/pickle5"
)

// FuzzPickle reads bare pickles, with a few out-of-band buffers at hand.
func FuzzPickle(f *testing.F) {
	for _, data := range SmallFiles(f, "pickle5/testdata/*.pkl", "foreign/testdata/*.pkl") {
		f.Add(data)
	}
	for _, data := range smallPickles(f) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		InProportion(t, Tight.Budget(int64(len(data))), func() {
			result, err := pickle5.Load(data, pickle5.WithLimits(Tight), pickle5.Buffers(make([]byte, 8), make([]byte, 48)))
			checkRefusal(t, err)
			if err == nil {
				require.Equal(t, byte('.'), data[result.End-1])
			}
		})
		checkFile(t, data)
	})
}

// smallPickles returns each entry of the sample pickles by itself, as a small
// input is changed to better effect.
func smallPickles(f *testing.F) (all [][]byte) {
	for _, data := range SmallFiles(f, "pickle5/testdata/*-5.pkl") {
		for _, v := range Must(pickle5.Parse(data)).Entries() {
			if data, err := pickle5.Marshal(v, pickle5.AllowInert()); err == nil {
				all = append(all, data)
			}
		}
	}
	return all
}

// FuzzNumpy reads .npy files, and .npz files made of them.
func FuzzNumpy(f *testing.F) {
	for _, data := range SmallFiles(f, "foreign/testdata/*.npy") {
		f.Add(data)
	}
	for _, descr := range []string{`'>U1'`, `'<M8[10ms]'`, `[(('title', 'a'), '<i2', (2,)), ('', '|V2'), ("é\x41", [('b', '|b1')])]`} {
		header := "{'descr': " + descr + ", 'fortran_order': False, 'shape': (1L, 2), }\n"
		f.Add(slices.Concat([]byte("\x93NUMPY\x03\x00"), le.AppendUint32(nil, uint32(len(header))), []byte(header), make([]byte, 16)))
	}
	fuzzMembers(f, "foreign/testdata/*.npz")
}

// FuzzTorch reads checkpoints, old and new.
func FuzzTorch(f *testing.F) {
	for _, data := range SmallFiles(f, "foreign/testdata/legacy.pt", "foreign/testdata/tensors.pkl") {
		f.Add(data)
	}
	fuzzMembers(f, "foreign/testdata/checkpoint.pt")
}

// fuzzMembers reads an input with no separator as a file. Any other holds names
// and contents in turn, and is zipped first so that its checksums are right.
func fuzzMembers(f *testing.F, pattern string) {
	for _, data := range SmallFiles(f, pattern) {
		var packed []byte
		for _, m := range Must(zip.NewReader(bytes.NewReader(data), int64(len(data)))).File {
			packed = slices.Concat(packed, []byte(m.Name), Separator, Must(io.ReadAll(Must(m.Open()))), Separator)
		}
		f.Add(packed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if parts := Unpack(data); len(parts) > 0 {
			data = zipped(zip.Store, parts...)
		}
		checkFile(t, data)
	})
}

// zipped returns a zip file of names and contents in turn.
func zipped(method uint16, parts ...[]byte) []byte {
	var out bytes.Buffer
	z := zip.NewWriter(&out)
	for ; len(parts) >= 2; parts = parts[2:] {
		if w, err := z.CreateHeader(&zip.FileHeader{Name: string(parts[0]), Method: method}); err == nil {
			_, _ = w.Write(parts[1]) // a folder takes no contents
		}
	}
	_ = z.Close()
	return out.Bytes()
}

// FuzzSafetensors changes the header and the data, and puts the length in front.
func FuzzSafetensors(f *testing.F) {
	for _, data := range SmallFiles(f, "foreign/testdata/*.safetensors") {
		end := 8 + le.Uint64(data)
		f.Add(data[8:end], data[end:])
	}
	f.Add([]byte(`{"__metadata__":{"a":"\u00e9\n"},"x":{"dtype":"BF16","shape":[1,2],"data_offsets":[0,4]},`+
		` "\ud83d\ude00":{"data_offsets":[4,5],"shape":[],"dtype":"BOOL","more":[{},null,1e3]}} `), make([]byte, 5))
	f.Fuzz(func(t *testing.T, header, data []byte) {
		checkFile(t, slices.Concat(le.AppendUint64(nil, uint64(len(header))), header, data))
	})
}

// FuzzContainers reads joblib dumps, compressed files and zip files as they are.
func FuzzContainers(f *testing.F) {
	for _, data := range SmallFiles(f, "foreign/testdata/*.joblib*", "foreign/testdata/*.npz") {
		f.Add(data)
	}
	f.Add(zipped(zip.Deflate, []byte("frame.pkl"), []byte("\x80\x02]K\x01a.")))
	f.Add([]byte("\x28\xb5\x2f\xfd\x20\x04\x21\x00\x00\x80\x02N."))
	f.Fuzz(checkFile)
}

// checkFile does with a file what the command can. Whatever convert writes must verify.
func checkFile(t *testing.T, data []byte) {
	var f *foreign.File
	var err error
	limits := Tight
	for _, magic := range []string{"\xfd7zXZ", "\x5d\x00", "\x28\xb5\x2f\xfd"} {
		if bytes.HasPrefix(data, []byte(magic)) { // xz, lzma and zstd may always have a window of 64 MiB
			limits.Floor = 16 << 20
		}
	}
	InProportion(t, limits.Budget(int64(len(data))), func() { f, err = foreign.Parse(data, decode.WithLimits(Tight)) })
	checkRefusal(t, err)
	if err != nil {
		return
	}
	defer f.Close()
	v := f.Root()
	InProportion(t, v.Budget(), func() { err = f.Verify() })
	checkRefusal(t, err)
	valid := err == nil
	if _, err := v.Any(); valid && !limited(err) {
		require.NoError(t, err, "Verify accepted it")
	}
	var r record
	InProportion(t, v.Budget(), func() { err = v.Unmarshal(&r) })
	checkKind(t, err)

	folder := t.TempDir()
	for _, extension := range foreign.Extensions() {
		path := filepath.Join(folder, "out"+extension)
		InProportion(t, v.Budget(), func() { err = foreign.WriteFile(path, v, foreign.AllowInert()) })
		if err != nil || !valid {
			continue
		}
		out, err := foreign.Open(path)
		require.NoError(t, err)
		require.NoError(t, out.Verify(), extension)
		if extension == ".ofb" {
			checkRewrite(t, Must(out.Root().Any()))
		}
		require.NoError(t, out.Close())
	}
}
