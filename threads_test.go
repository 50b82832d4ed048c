package offband_test

import (
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband"
	. "github.com/offband-format/offband/internal/testkit"
)

func TestABlobIsTheSameOnAnyNumberOfThreads(t *testing.T) {
	type row struct {
		ID   int32
		Name string
		Tags []string
		Pair [2]string
	}
	type table struct {
		Rows  []row
		Index map[string]int
	}
	want := table{make([]row, 100_003), map[string]int{}}
	for i := range want.Rows {
		name := fmt.Sprint(strings.Repeat("n", i%37), i)
		want.Rows[i] = row{int32(i), name, []string{"a", name, ""}[:i%4], [2]string{"", "é"}}
		want.Index[name] = i
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	blob := Must(offband.Marshal(want))
	var got table
	require.NoError(t, offband.Unmarshal(blob, &got))
	require.True(t, reflect.DeepEqual(want, got))
	for _, threads := range []int{2, 5} {
		runtime.GOMAXPROCS(threads)
		require.True(t, string(blob) == string(Must(offband.Marshal(want))), "%d threads", threads)
	}
}
