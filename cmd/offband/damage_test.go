package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/encode"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

func TestNoChangedByteIsPrintedOrConverted(t *testing.T) {
	type row struct {
		N int8
		S string
	}
	// The dates are out of range, so that cat prints them as they are stored.
	dates := Must(Must(tensor.New([]int64{1 << 62, 1 << 61})).Reinterpret(Must(tensor.ParseDType("<M8[D]"))))
	masked := value.Masked{Data: Must(tensor.New([]int8{1, 2})), Mask: Must(tensor.New([]bool{true, false}))}
	sound := Must(encode.Marshal(Dict("w", []int16{1, 2, 3, 4}, "dates", dates, "masked", masked, "rows", slices.Repeat([]row{{1, "a"}}, 64)), encode.Checksums(true)))
	out := filepath.Join(t.TempDir(), "out.npy")
	result := func(blob []byte, args []string) (string, bool) {
		done := execute(blob, args...)
		written, _ := os.ReadFile(out)
		_ = os.Remove(out)
		return done.out + string(written), done.code == 0
	}
	for _, args := range [][]string{
		{"cat", "-"}, {"cat", "-", "w"}, {"cat", "-", "w[2]"}, {"cat", "-", "dates"}, {"cat", "-", "masked"}, {"cat", "-", "rows[9].S"},
		{"convert", "-", out, "--path", "w"},
	} {
		want, ok := result(sound, args)
		require.True(t, ok, args)
		for i := range sound {
			if i > 0 && sound[i-1]|sound[i] == 0 && i%16 != 0 { // most of it is padding
				continue
			}
			blob := slices.Clone(sound)
			blob[i] ^= 1 << (i % 8)
			if got, ok := result(blob, args); ok {
				require.Equal(t, want, got, "%v, byte %d", args, i)
			} else {
				require.Empty(t, got, "%v, byte %d", args, i)
			}
		}
	}
}
