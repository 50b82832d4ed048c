package arena

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestBlocksTileTheArena(t *testing.T) {
	const capacity = 4096
	type tenant struct {
		block  *Block[tenant]
		pinned bool
	}
	rapid.Check(t, func(t *rapid.T) {
		a := NewAllocator[tenant](capacity)
		var live []*tenant
		evict := func(x *tenant) {
			a.Free(x.block)
			live = slices.DeleteFunc(live, func(y *tenant) bool { return x == y })
		}
		t.Repeat(map[string]func(*rapid.T){
			"allocate": func(t *rapid.T) {
				size, x := rapid.Int64Range(0, 1500).Draw(t, "size"), &tenant{pinned: rapid.Bool().Draw(t, "pinned")}
				if x.block = a.Allocate(size, x); x.block == nil {
					var room, most int64
					for b := a.first; b != nil; b = b.next {
						if room += b.Size; b.Tenant != nil && b.Tenant.pinned {
							room = 0
						}
						most = max(most, room)
					}
					victims := a.Victims(size, func(x *tenant, _ bool) bool { return !x.pinned })
					require.Equal(t, most >= padded(size), victims != nil)
					if victims == nil {
						return
					}
					for _, victim := range victims {
						require.False(t, victim.pinned)
						evict(victim)
					}
					x.block = a.Allocate(size, x)
				}
				require.GreaterOrEqual(t, x.block.Size, size)
				live = append(live, x)
			},
			"free": func(t *rapid.T) {
				if len(live) > 0 {
					evict(live[rapid.IntRange(0, len(live)-1).Draw(t, "which")])
				}
			},
			"": func(t *rapid.T) {
				var end, used int64
				free := 0
				for b := a.first; b != nil; b = b.next {
					require.Equal(t, end, b.Offset)
					require.Zero(t, b.Offset%alignment)
					if end += b.Size; b.Tenant != nil {
						used += b.Size
					} else {
						free++
						require.True(t, b.next == nil || b.next.Tenant != nil, "free neighbours")
					}
				}
				require.EqualValues(t, capacity, end)
				require.Equal(t, used, a.Used())
				require.Equal(t, free, a.free.Len())
			},
		})
	})
}
