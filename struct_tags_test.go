package offband_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/pickle5"
	"github.com/offband-format/offband/tensor"
)

func TestAFieldThatAnotherFormatSkipsNeedsATagOfOurs(t *testing.T) {
	type account struct {
		Name     string
		Password string `json:"-"`
	}
	type Secrets struct{ Password string }
	type embedding struct {
		Name    string
		Secrets `json:"-"`
	}
	type packed struct {
		Password string `msgpack:"-"`
	}
	for _, v := range []any{account{}, &account{}, make([]account, 63), make([]account, 64), map[string]any{"a": account{}}, embedding{}, packed{}} {
		_, err := offband.Marshal(v)
		require.ErrorContains(t, err, `add offband:"-" to skip it`, "%T", v)
		_, err = pickle5.Marshal(v)
		require.ErrorContains(t, err, `add offband:"-" to skip it`, "%T", v)
	}
	var got account
	require.ErrorContains(t, offband.Unmarshal(Must(offband.Marshal(Dict("Password", "x"))), &got), "field Password of")
	require.Empty(t, got.Password)

	type settled struct {
		sync.Mutex `json:"-"`
		Skipped    int `json:"-" offband:"-"`
		Stored     int `json:"-" offband:""`
		Renamed    int `json:"-" offband:"renamed"`
		NotInXML   int `json:"n" xml:"-"`
	}
	stored := Must(decode.Parse(Must(offband.Marshal(&settled{Skipped: 1, Stored: 2, Renamed: 3, NotInXML: 4}))).Any())
	require.Equal(t, Dict("Stored", int64(2), "renamed", int64(3), "NotInXML", int64(4)), stored)
}

func TestTwoKeysThatResembleOneFieldAreAnError(t *testing.T) {
	type user struct{ UserID int }
	type stored struct {
		Snake int `offband:"user_id"`
		Plain int `offband:"userid,omitempty"`
		Exact int `offband:"UserID,omitempty"`
	}
	const says = `the keys "user_id" and "userid" both match the field UserID`
	require.ErrorContains(t, offband.Unmarshal(Must(offband.Marshal(Dict("user_id", 1, "userid", 2))), new(user)), says)
	require.ErrorContains(t, decode.ValueOf(Dict("user_id", 1, "userid", 2)).Unmarshal(new(user)), says)
	for _, n := range []int{3, 64} {
		rows, got := slices.Repeat([]stored{{Snake: 1}}, n), []user{}
		rows[1] = stored{1, 2, 3}
		require.NoError(t, offband.Unmarshal(Must(offband.Marshal(rows)), &got))
		require.Equal(t, []user{{1}, {3}, {1}}, got[:3])
		rows[2].Plain = 2
		err := offband.Unmarshal(Must(offband.Marshal(rows)), &got)
		require.ErrorContains(t, err, says)
		require.ErrorContains(t, err, "[2]")
	}
	dtype := Must(tensor.NewRecord([]tensor.Field{{Name: "user_id", DType: tensor.Int8}, {Name: "userid", DType: tensor.Int8, Offset: 1}}, 2, false))
	records := Must(tensor.FromBytes([]byte{1, 2}, dtype, []int{1}, tensor.C))
	require.ErrorContains(t, offband.Unmarshal(Must(offband.Marshal(records)), new([]user)), says)
}
