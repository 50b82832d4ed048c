package ipc_test

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/ipc"
)

// A pickle can spell this type, and arrow-go's constructor takes it.
func TestRunsMustEndAtIntegers(t *testing.T) {
	flag := arrow.FixedWidthTypes.Boolean
	flags := array.NewData(flag, 1, []*memory.Buffer{nil, memory.NewBufferBytes([]byte{1})}, nil, 0, 0)
	runs := array.NewData(arrow.RunEndEncodedOf(flag, flag), 1, []*memory.Buffer{nil}, []arrow.ArrayData{flags, flags}, 0, 0)
	err := ipc.Validate(runs)
	require.ErrorIs(t, err, format.ErrCorrupt)
	require.ErrorContains(t, err, "the ends of runs")
}
