package foreign_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/foreign"
	"github.com/offband-format/offband/internal/format"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/value"
)

const packedHeader = `{"__metadata__":{"format":"pt","é":""},"w":{"dtype":"F4","shape":[2,2],"data_offsets":[0,2]},` +
	`"new":{"dtype":"F3_E1M1","shape":[8],"data_offsets":[2,5]},"b":{"dtype":"U8","shape":[1],"data_offsets":[5,6]}}`

func rewritten(t *testing.T, v decode.Value, name string, options ...decode.Option) *foreign.File {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, foreign.WriteFile(path, v, options...))
	f := open(t, path)
	require.NoError(t, f.Verify())
	return f
}

func TestSafetensorsComesBackWhole(t *testing.T) {
	first := parse(t, []byte(safetensorsOf(packedHeader, "123456")))
	blob := rewritten(t, first.Root(), "x.ofb")
	assert.Equal(t, first.Metadata(), blob.Metadata())
	assert.Equal(t, 3, Must(blob.Root().Len()))
	assert.Equal(t, 1, Must(format.ParseHeader(blob.Bytes())).Minor)

	head, buffers, err := Must(encode.New(first.Root())).Frames()
	require.NoError(t, err)
	for _, v := range []decode.Value{
		first.Root(), blob.Root(), decode.Parse(Must(offband.Marshal(blob.Root()))), decode.Parse(head, decode.Buffers(buffers...)),
	} {
		data := rewritten(t, v, "x.safetensors").Bytes()
		assert.Equal(t, packedHeader, string(bytes.TrimRight(data[8:len(data)-6], " ")))
		assert.Equal(t, "123456", string(data[len(data)-6:]))
	}
}

func TestTheGoldenFileHasItsNotes(t *testing.T) {
	f := open(t, "../testdata/notes/weights.ofb")
	require.NoError(t, f.Verify())
	assert.Equal(t, map[string]string{"format": "pt", "license": "MIT"}, f.Metadata())
	assert.Equal(t, map[string][]float32{"w": {0, 1, 2}}, as[map[string][]float32](t, f.Root()))
}

func TestOnlyARootHasNotes(t *testing.T) {
	first := parse(t, []byte(safetensorsOf(packedHeader, "123456")))
	for _, v := range []decode.Value{first.Root().Get("b"), rewritten(t, first.Root(), "x.ofb").Root().Get("b")} {
		part := rewritten(t, v, "x.ofb")
		assert.Nil(t, part.Metadata())
		assert.Zero(t, Must(format.ParseHeader(part.Bytes())).Minor)
	}
}

func TestDamagedNotesAreNotPassedOn(t *testing.T) {
	blob := rewritten(t, decode.ValueOf(1), "x.ofb", foreign.WithMetadata(map[string]string{"license": "MIT"}))
	damaged := decode.Parse(bytes.Replace(blob.Bytes(), []byte("MIT"), []byte("MIU"), 1))
	_, err := offband.Marshal(damaged)
	assert.ErrorIs(t, err, format.ErrCorrupt)
}

func TestTorchTensorsSayTheirFramework(t *testing.T) {
	w := open(t, "testdata/checkpoint.pt").Root().Get("w")
	assert.Equal(t, map[string]string{"format": "pt"}, rewritten(t, w, "x.safetensors").Metadata())
	given := map[string]string{"step": "7"}
	assert.Equal(t, map[string]string{"format": "pt", "step": "7"}, rewritten(t, w, "x.safetensors", foreign.WithMetadata(given)).Metadata())
	assert.Len(t, given, 1)
	assert.Nil(t, rewritten(t, decode.ValueOf([]float32{1}), "x.safetensors").Metadata())
}

func TestAPackedTensorMustFitItsShape(t *testing.T) {
	for _, name := range []string{"safetensors.F4", "safetensors.F32"} {
		x := value.Named{Name: name, Value: value.Dict{{Key: "shape", Value: []any{5}}, {Key: "data", Value: []int8{1, 2}}}}
		path := filepath.Join(t.TempDir(), "x.safetensors")
		assert.ErrorContains(t, foreign.WriteFile(path, decode.ValueOf(x)), "is not a packed")
		_, err := os.Stat(path)
		assert.Error(t, err)
	}
}
