package offband_test

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/internal/mem"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/value"
)

func requireSorted[K cmp.Ordered](t *testing.T, n int, key func(i int) K) {
	m := map[K]int{}
	for i := range n {
		m[key(i)] = i
	}
	var got []K
	for k, v := range decode.Parse(Must(offband.Marshal(m))).Entries() {
		var one K
		require.NoError(t, k.Unmarshal(&one))
		if got = append(got, one); Must(v.Int()) != int64(m[one]) {
			t.Fatalf("%v has another key's value", one)
		}
	}
	require.True(t, slices.Equal(slices.Sorted(maps.Keys(m)), got), "%d keys such as %v", n, key(1))
}

func TestKeysOfEveryPatternAreSorted(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{0, 1, 2, 24, 25, 64, 65, 512, 513, 20_000} {
		requireSorted(t, n, func(int) int64 { return int64(random.Uint64()) >> random.IntN(64) })
		requireSorted(t, n, func(int) uint64 { return random.Uint64() >> random.IntN(64) })
		requireSorted(t, n, func(int) int32 { return int32(random.Uint32()) })
		requireSorted(t, n, func(i int) int16 { return int16(i - n/2) })
		requireSorted(t, n, func(i int) int8 { return int8(i) })
		requireSorted(t, n, func(int) float64 { return random.NormFloat64() })
		requireSorted(t, n, func(i int) string { return fmt.Sprint("user", i) })
		requireSorted(t, n, func(i int) string { return fmt.Sprint("model.layers.", i/7, ".attention.", i%7) })
		requireSorted(t, n, func(i int) string { return "ab" + strings.Repeat("\x00", i%90) })
		requireSorted(t, n, func(i int) string { return strings.Repeat("a", i%700) + "é" })
	}
}

type (
	label  string
	weight float32
	serial int64
)

// These have each layout of key and value that goes without reflection, and some that do not.
type manyMaps struct {
	A map[label]weight
	B map[serial]label
	C map[int32]*serial
	D map[uint32][]label
	E map[string]map[label]bool
	F map[uint64]struct{}
	G map[int]float64
	H map[label]int16
	I map[int8][2]float32
	J map[bool]struct{ X, Y label }
	K map[float32]uint8
	L map[string]map[string]map[string]int
}

func TestMapsOfAnyTypesComeBackAndCanBeUsed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Make[manyMaps]().Draw(t, "maps")
		plan := Must(encode.New(want))
		blob := Must(offband.Marshal(want)) // it uses the memory that the plan was made with
		require.Equal(t, blob, Must(plan.Bytes()))
		var got manyMaps
		require.NoError(t, offband.Unmarshal(blob, &got))
		require.True(t, reflect.DeepEqual(want, got))
	})
	var grown map[label]*serial
	require.NoError(t, offband.Unmarshal(Must(offband.Marshal(map[string]int{"0": 0, "1": 1})), &grown))
	for i := 2; i < 2000; i++ {
		grown[label(fmt.Sprint(i))] = new(serial(i))
	}
	runtime.GC()
	for i := range 2000 {
		require.Equal(t, serial(i), *grown[label(fmt.Sprint(i))])
	}
}

type late []byte

func (l *late) MarshalOffband() (any, error) {
	return mem.Deferred{Size: int64(len(*l)), Write: func(w io.Writer) error {
		_, err := w.Write(*l)
		return err
	}}, nil
}

func TestAMethodMayKeepItsPointerToAMapsValue(t *testing.T) {
	var got map[string][]byte
	require.NoError(t, offband.Unmarshal(Must(offband.Marshal(map[string]late{"a": {1}, "b": {2, 3}})), &got))
	require.Equal(t, map[string][]byte{"a": {1}, "b": {2, 3}}, got)
}

// An encoder remembers the keys of small maps, which must never show in a blob.
func TestMapsWhoseKeysRecurAreWrittenAsAnyOthers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	names := []string{"", "a", "ab", "b", "é", strings.Repeat("k", 31), strings.Repeat("k", 40), strings.Repeat("k", 70)}
	var draw func(depth int) (map[string]any, value.Dict)
	draw = func(depth int) (map[string]any, value.Dict) {
		m, sorted, count := map[string]any{}, value.Dict{}, []int{0, 1, 2, 2, 3, 15, 16, 17}[random.IntN(8)]
		for len(m) < count {
			m[names[random.IntN(1+random.IntN(len(names)))]+strings.Repeat("+", len(m)/3)] = nil
		}
		for _, key := range slices.Sorted(maps.Keys(m)) {
			item := value.Item{Key: key, Value: []any{nil, "s", 1.5, random.Int64()}[random.IntN(4)]}
			if m[key] = item.Value; depth > 0 && random.IntN(4) == 0 {
				m[key], item.Value = draw(depth - 1)
			}
			sorted = append(sorted, item)
		}
		return m, sorted
	}
	for range 100 {
		m, sorted := draw(2)
		want := Must(offband.Marshal(sorted))
		for range 30 {
			require.True(t, string(want) == string(Must(offband.Marshal(m))))
		}
	}
	rows := slices.Repeat([]map[string]any{{"a": 1, "b": 2}}, 60)
	rows[59] = map[string]any{"a": 1, "b": make(chan int)}
	_, err := offband.Marshal(rows)
	require.ErrorContains(t, err, "$[59].b")
	rows[59]["b"] = rows[59]
	_, err = offband.Marshal(rows)
	require.ErrorContains(t, err, "holds itself")
}
