package main

import (
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/value"
)

func TestCatFindsThePathOfAnError(t *testing.T) {
	type (
		label string
		level uint8
		layer struct{ DropRate float64 }
	)
	for _, c := range []struct {
		key, target any
		path        string
	}{
		{"my_layer", new([]struct{ MyLayer layer }), ".my_layer"},
		{"a b.c", new([]map[label]*layer), `["a b.c"]`},
		{strings.Repeat("up.", 40), new([]map[string]layer), `["` + strings.Repeat("up.", 40) + `"]`},
		{7, new([]map[level]layer), "[7]"},
		{2.5, new([]map[float32]layer), "[2.5]"},
		{true, new([]map[bool]layer), "[true]"},
		{"10.0.0.1", new([]map[netip.Addr]layer), `["10.0.0.1"]`},
		{[]byte("ab"), new([]map[[2]byte]layer), `[b"ab"]`},
	} {
		for _, n := range []int{3, 200} {
			rows := make([]any, n)
			for i := range rows {
				rows[i] = Dict(c.key, Dict("drop_rate", 0.5))
			}
			rows[2] = Dict(c.key, Dict("drop_rate", "the culprit"))
			requireCatFinds(t, rows, c.target, "$[2]"+c.path+".drop_rate")
		}
	}

	// These are stored as a record column, and as a column of keys.
	type stored struct {
		Rate any `offband:"drop_rate"`
	}
	rows, keyed := make([]stored, 200), map[int]stored{}
	for i := range rows {
		rows[i], keyed[i] = stored{0.5}, stored{0.5}
	}
	rows[150].Rate, keyed[150] = "the culprit", stored{"the culprit"}
	requireCatFinds(t, rows, new([]layer), "$[150].drop_rate")
	requireCatFinds(t, keyed, new(map[level]layer), "$[150].drop_rate")
}

func requireCatFinds(t *testing.T, x, target any, path string) {
	file := filepath.Join(t.TempDir(), "x.ofb")
	require.NoError(t, offband.WriteFile(file, x))
	var failure *value.PathError
	require.ErrorAs(t, offband.ReadFile(file, target), &failure)
	require.Equal(t, path, failure.Path.String())
	require.Contains(t, succeed(t, "cat", file, path), "the culprit")
}
