package offband_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/value"
)

// hookLog is what the hooks below have seen. Each value is its own path.
var hookLog struct {
	calls   map[string]int
	refused map[string]bool
	// misplaced has the Values whose path was not where they are.
	misplaced []string
}

var errRefused = errors.New("refused")

func resetHooks(refused ...string) {
	hookLog.calls, hookLog.refused, hookLog.misplaced = map[string]int{}, map[string]bool{}, nil
	for _, path := range refused {
		hookLog.refused[path] = true
	}
}

func runHook(path string) error {
	hookLog.calls[path]++
	if hookLog.refused[path] {
		return errRefused
	}
	return nil
}

func readHook(v decode.Value) (string, error) {
	path, err := v.Text()
	if path != v.Path() {
		hookLog.misplaced = append(hookLog.misplaced, path+" at "+v.Path())
	}
	if err == nil {
		err = runHook(path)
	}
	return path, err
}

type (
	byMethod   string
	byText     string
	byBinary   string
	byFunction string
)

func (h byMethod) MarshalOffband() (any, error)   { return string(h), runHook(string(h)) }
func (h byText) MarshalText() ([]byte, error)     { return []byte(h), runHook(string(h)) }
func (h byBinary) MarshalBinary() ([]byte, error) { return []byte(h), runHook(string(h)) }

func (h *byText) UnmarshalText(b []byte) error     { *h = byText(b); return runHook(string(b)) }
func (h *byBinary) UnmarshalBinary(b []byte) error { *h = byBinary(b); return runHook(string(b)) }

func (h *byMethod) UnmarshalOffband(v decode.Value) error {
	path, err := readHook(v)
	*h = byMethod(path)
	return err
}

func init() {
	offband.Register[namedHook]("test.hook")
	encode.Register(func(h byFunction) (any, error) { return string(h), runHook(string(h)) })
	decode.Register(func(v decode.Value) (byFunction, error) {
		path, err := readHook(v)
		return byFunction(path), err
	})
}

type hookRow[H any] struct {
	N     int             `offband:"n"`
	One   H               `offband:"one"`
	Maybe *H              `offband:"maybe"`
	Rare  H               `offband:"rare,omitempty"`
	List  [][]H           `offband:"list"`
	Keyed map[int16]H     `offband:"keyed"`
	Inner []struct{ X H } `offband:"inner"`
}

type hookRoot[H any] struct {
	Rows  []hookRow[H]           `offband:"rows"`
	Named map[string]*hookRow[H] `offband:"named"`
}

// hookSample returns n rows in a list and in a map, and its paths in the order of the file.
func hookSample[H ~string](n int) (root hookRoot[H], paths []string) {
	hook := func(path string) H { paths = append(paths, path); return H(path) }
	row := func(at string, i int) hookRow[H] {
		r := hookRow[H]{N: i, One: hook(at + ".one"), Keyed: map[int16]H{}}
		if i%3 == 1 {
			r.Maybe = new(hook(at + ".maybe"))
		}
		if i%5 == 2 {
			r.Rare = hook(at + ".rare")
		}
		for j := range i % 3 {
			r.List = append(r.List, nil, []H{hook(fmt.Sprintf("%s.list[%d][0]", at, 2*j+1)), hook(fmt.Sprintf("%s.list[%d][1]", at, 2*j+1))})
		}
		for j := range i % 2 * 2 {
			r.Keyed[int16(7*j)] = hook(fmt.Sprintf("%s.keyed[%d]", at, 7*j))
		}
		for j := range i % 4 {
			r.Inner = append(r.Inner, struct{ X H }{hook(fmt.Sprintf("%s.inner[%d].X", at, j))})
		}
		return r
	}
	for i := range n {
		root.Rows = append(root.Rows, row(fmt.Sprintf("$.rows[%d]", i), i))
	}
	root.Named = map[string]*hookRow[H]{}
	for i := range n {
		key := fmt.Sprintf("k%04d", i)
		root.Named[key] = new(row("$.named."+key, i))
	}
	return root, paths
}

func checkHooks[H ~string](t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{5, 63, 64, 300} {
		root, paths := hookSample[H](n)
		resetHooks()
		blob := Must(offband.Marshal(root))
		for job, run := range map[string]func() error{
			"write": func() error { _, err := offband.Marshal(root); return err },
			"read":  func() error { return offband.Unmarshal(blob, new(hookRoot[H])) },
		} {
			once := func() {
				for path, calls := range hookLog.calls {
					if calls != 1 {
						t.Fatalf("%s of %d: the hook of %s ran %d times", job, n, path, calls)
					}
				}
				require.Empty(t, hookLog.misplaced)
			}
			resetHooks()
			require.NoError(t, run())
			require.Len(t, hookLog.calls, len(paths))
			once()
			for range 25 {
				// The second fault is often in an earlier field of a later row.
				first := random.IntN(len(paths))
				resetHooks(paths[first], paths[min(first+random.IntN(20), len(paths)-1)])
				err := run()
				require.ErrorIs(t, err, errRefused)
				require.Equal(t, paths[first], pathOf(t, err), "%s of %d", job, n)
				once()
			}
		}
	}
}

func pathOf(t *testing.T, err error) string {
	var failure *value.PathError
	require.ErrorAs(t, err, &failure)
	return failure.Path.String()
}

func TestHooksRunOnceAndTheFirstFailureHasItsPath(t *testing.T) {
	t.Run("method", checkHooks[byMethod])
	t.Run("text", checkHooks[byText])
	t.Run("binary", checkHooks[byBinary])
	t.Run("function", checkHooks[byFunction])
}

func TestTheHookOfAKeyRunsOnce(t *testing.T) {
	for _, n := range []int{3, 100} {
		keyed, set, dict := map[byMethod]int{}, value.Set{}, value.Dict{}
		for i := range n {
			key := byMethod(strconv.Itoa(i))
			keyed[key], set, dict = i, append(set, value.Tuple{key}), append(dict, value.Item{Key: &key, Value: i})
		}
		for _, x := range []any{keyed, set, dict} {
			resetHooks()
			Must(offband.Marshal(x))
			require.Len(t, hookLog.calls, n)
			for _, calls := range hookLog.calls {
				require.Equal(t, 1, calls, "%T", x)
			}
		}
	}
}

type wantsX struct{ x int64 }

func (w *wantsX) UnmarshalOffband(v decode.Value) (err error) {
	w.x, err = v.Get("x").Int()
	return err
}

func TestAValueInsideATargetKnowsItsPath(t *testing.T) {
	root := decode.Parse(Must(offband.Marshal(Dict("all", Dict("my_items", []any{Dict("x", 1), Dict("x", "no")})))))
	var lazy struct{ MyItems []decode.Value }
	require.NoError(t, root.Get("all").Unmarshal(&lazy))
	require.Equal(t, "$.all.my_items[1]", lazy.MyItems[1].Path())
	require.Equal(t, "$.all.my_items[1].x", pathOf(t, root.Get("all").Unmarshal(new(struct{ MyItems []wantsX }))))
}

func TestAColumnsOwnFaultIsReportedAsARowsIs(t *testing.T) {
	type row struct {
		Name   string
		Counts []int `offband:",list"`
	}
	for _, n := range []int{10, 64, 5000} {
		rows := make([]row, n)
		for i := range rows {
			rows[i].Counts = []int{1, 2}
		}
		rows[n-2].Counts[1] = 300
		err := offband.Unmarshal(Must(offband.Marshal(rows)), new([]struct{ Counts []int8 }))
		require.EqualError(t, err, fmt.Sprintf("at $[%d].Counts[1]: 300 does not fit in int8", n-2))
		rows[n-3].Name = "\xff"
		_, err = offband.Marshal(rows)
		require.ErrorContains(t, err, fmt.Sprintf(`at $[%d].Name: the string "\xff" is not valid UTF-8`, n-3))
	}
}

type namedHook string

func (h *namedHook) UnmarshalOffband(v decode.Value) error {
	_, err := readHook(v)
	return err
}

func TestAHookUnderAnAnyKnowsItsPath(t *testing.T) {
	resetHooks("$.a[1].b")
	blob := Must(offband.Marshal(Dict("a", []any{namedHook("$.a[0]"), Dict("b", namedHook("$.a[1].b"))})))
	require.Equal(t, "$.a[1].b", pathOf(t, offband.Unmarshal(blob, new(map[string]any))))
	require.Empty(t, hookLog.misplaced)
}
