package bail_test

import (
	"encoding/binary"
	"io"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	flatbuffers "github.com/google/flatbuffers/go"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/internal/bail"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
)

func TestBailingOutIsAnError(t *testing.T) {
	require.NoError(t, bail.Try(func() { bail.If(nil) }))
	require.Equal(t, io.EOF, bail.Try(func() { bail.If(io.EOF) }))
	require.Equal(t, io.EOF, bail.Try(func() { panic(bail.With(io.EOF)) }))
}

func guarded(do func()) func() {
	return func() { _ = mem.Guard(nil, func() error { do(); return nil }) }
}

func TestALibrarysPanicIsCorruptData(t *testing.T) {
	for _, do := range []func(){func() { flatbuffers.GetUOffsetT(nil) }, func() { arrow.ListOf(nil) }} {
		require.ErrorIs(t, bail.Try(do), format.ErrCorrupt)
		require.ErrorIs(t, bail.Try(guarded(do)), format.ErrCorrupt)
	}
}

func TestOurOwnPanicSurfaces(t *testing.T) {
	var short []byte
	for _, do := range []func(){func() { short[1]++ }, func() { binary.BigEndian.PutUint32(short, 1) }, func() { panic("a bug") }} {
		require.Panics(t, func() { _ = bail.Try(do) })
		require.Panics(t, func() { _ = bail.Try(func() { _ = bail.Try(guarded(do)) }) })
	}
}
