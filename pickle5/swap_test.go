package pickle5_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/pickle5"
	"github.com/offband-format/offband/pickle5/vm"
	"github.com/offband-format/offband/value"
)

// places returns every place in a tree that no handler has seen.
func places(x *any, seen map[*any]bool) (found []*any) {
	if seen[x] {
		return nil
	}
	seen[x], found = true, []*any{x}
	var items []any
	switch x := (*x).(type) {
	case []any:
		items = x
	case value.Tuple:
		items = x
	case value.Dict:
		for i := range x {
			found = append(found, places(&x[i].Value, seen)...)
		}
	case *vm.Object:
		items, found = x.Args, append(append(found, places(&x.Class, seen)...), places(&x.State, seen)...)
	}
	for i := range items {
		found = append(found, places(&items[i], seen)...)
	}
	return found
}

// Changed bytes seldom get past the machine. These pickles are well formed, and
// give handlers the wrong parts.
func TestSwappedParts(t *testing.T) {
	const rounds = 100
	random := rand.New(rand.NewPCG(1, 2))
	odd := []any{nil, int64(-1), int64(0), int64(1) << 62, "", []byte{}, value.Tuple{}, []any{}, value.Dict{}, true}
	for _, name := range samples(t) {
		result, err := vm.Run(sample(t, name), vm.Config{})
		require.NoError(t, err)
		for _, entry := range result.Value.(value.Dict) {
			for _, root := range []any{entry.Value, rewritten(t, entry.Value)} {
				all := places(&root, map[*any]bool{})
				for range min(rounds, len(all)) {
					place, other := all[random.IntN(len(all))], *all[random.IntN(len(all))]
					if random.IntN(2) == 0 {
						other = odd[random.IntN(len(odd))]
					}
					*place, other = other, *place
					data, err := pickle5.Marshal(root, pickle5.AllowInert())
					if *place = other; err == nil {
						check(t, data)
					}
				}
			}
		}
	}
}

// rewritten returns the calls by which our own writer spells what the calls in x make.
func rewritten(t *testing.T, x any) any {
	result, err := vm.Run(marshal(t, load(t, marshal(t, x, pickle5.AllowInert()))), vm.Config{})
	require.NoError(t, err)
	return result.Value
}
