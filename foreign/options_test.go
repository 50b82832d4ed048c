package foreign_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/foreign"
	"github.com/offband-format/offband/format"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/pickle5"
)

func TestOneListOfOptionsServesEveryReaderAndWriter(t *testing.T) {
	options := []offband.Option{offband.WithLimits(offband.Limits{Depth: 2}), offband.Checksums(false), foreign.AllowInert()}
	deep := [][][]string{{{"x"}}}
	blob, pickle := Must(offband.Marshal(deep)), Must(pickle5.Marshal(deep))
	_, blobErr := offband.Marshal(deep, options...)
	_, pickleErr := pickle5.Marshal(deep, options...)
	file := Must(foreign.Parse(blob, options...))
	defer file.Close()
	for i, err := range []error{
		blobErr, pickleErr, offband.Unmarshal(blob, new(any), options...),
		pickle5.Unmarshal(pickle, new([][][]string), options...), file.Root().Unmarshal(new(any)),
	} {
		require.ErrorIs(t, err, offband.ErrLimit, i)
	}

	path := filepath.Join(t.TempDir(), "x.ofb")
	for _, given := range [][]offband.Option{nil, options} {
		require.NoError(t, foreign.WriteFile(path, decode.ValueOf("x"), given...))
		require.Equal(t, given == nil, Must(format.ParseHeader(Must(os.ReadFile(path)))).Checksums)
	}
}
