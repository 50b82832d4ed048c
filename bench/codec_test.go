package bench

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	shamaton "github.com/shamaton/msgpack/v3"
	"github.com/tinylib/msgp/msgp"
	vmihailenco "github.com/vmihailenco/msgpack/v5"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/bench/generated"
)

type codec struct {
	name      string
	marshal   func(v any) ([]byte, error)
	unmarshal func(data []byte, v any) error
}

func codecs() []codec {
	cborEncoder := must(cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode())
	cborDecoder := must(cbor.DecOptions{MaxArrayElements: 1 << 30}.DecMode())
	return []codec{
		{"offband", func(v any) ([]byte, error) { return offband.Marshal(v) }, func(b []byte, v any) error { return offband.Unmarshal(b, v) }},
		{"gob", func(v any) ([]byte, error) {
			var b bytes.Buffer
			err := gob.NewEncoder(&b).Encode(v)
			return b.Bytes(), err
		}, func(b []byte, v any) error { return gob.NewDecoder(bytes.NewReader(b)).Decode(v) }},
		{"cbor", cborEncoder.Marshal, cborDecoder.Unmarshal},
		{"shamaton", shamaton.Marshal, shamaton.Unmarshal},
		{"vmihailenco", vmihailenco.Marshal, vmihailenco.Unmarshal},
		{"msgp", func(v any) ([]byte, error) { return v.(msgp.Marshaler).MarshalMsg(nil) }, func(b []byte, v any) error {
			_, err := v.(msgp.Unmarshaler).UnmarshalMsg(b)
			return err
		}},
	}
}

func records(n int, name string) any {
	random, rs := rand.New(rand.NewPCG(1, 2)), make(generated.Records, n)
	for i := range rs {
		rs[i] = generated.Record{ID: int64(i), Name: fmt.Sprint(name, i), Score: random.Float64(), Tags: []string{"a", "b"}[:i%3], OK: i%2 == 0}
	}
	return &rs
}

func events() any {
	random, es := rand.New(rand.NewPCG(1, 2)), make(generated.Events, 100_000)
	for i := range es {
		es[i] = generated.Event{ID: int64(i), At: time.Unix(1.7e9+int64(i), random.Int64N(1e9)).UTC()}
		if random.IntN(2) == 0 {
			es[i].User = fmt.Sprint("user", random.IntN(1000))
		}
		if random.IntN(4) == 0 {
			es[i].Amount = new(1 + random.Float64())
		}
	}
	return &es
}

func orders() any {
	random, os := rand.New(rand.NewPCG(1, 2)), make(generated.Orders, 20_000)
	for i := range os {
		o := &os[i]
		o.ID, o.Address = random.Uint64(), generated.Address{City: "Lyon", Street: fmt.Sprint(i, " rue Neuve"), Zip: 69001}
		for range 1 + random.IntN(4) {
			o.Lines = append(o.Lines, generated.Line{SKU: fmt.Sprint("sku", random.IntN(1e5)), Quantity: random.IntN(9), Price: random.Float64()})
		}
		for range 1 + random.IntN(30) {
			o.Features = append(o.Features, random.Int32N(50_000))
		}
	}
	return &os
}

func features() any {
	f := &generated.Features{ID: 7, Model: "resnet", X: make([]float32, 3*32*32)}
	for i := range f.X {
		f.X[i] = rand.Float32()
	}
	return f
}

// Each is made when its turn comes, so that the collector scans no other.
var structWorkloads = []struct {
	name string
	make func() any
}{
	{"records", func() any { return records(100_000, "user") }},
	{"records-1000", func() any { return records(1000, "user") }},
	{"records-non-ascii", func() any { return records(100_000, "пользователь") }},
	{"records-optional", events},
	{"records-nested", orders},
	{"floats", features},
	{"scalars", func() any {
		return &generated.Scalars{ID: 7, Model: "resnet", Time: 1.5, K: 5, Temperature: 0.7, OK: true}
	}},
}

// same allows for the peers that turn an empty slice into nil, or move a time
// to the local zone.
func same(got, want any) bool {
	switch got := got.(type) {
	case *generated.Records:
		for i := range *got {
			if (*got)[i].Tags == nil {
				(*got)[i].Tags = []string{}
			}
		}
	case *generated.Events:
		for i := range *got {
			(*got)[i].At = (*got)[i].At.UTC()
		}
	}
	return reflect.DeepEqual(got, want)
}

func eachCodec(b *testing.B, run func(b *testing.B, c codec, value any, fresh func() any) (decoded any)) {
	for _, w := range structWorkloads {
		value := w.make()
		t := reflect.TypeOf(value).Elem()
		for _, c := range slices.Repeat(codecs(), 2) {
			b.Run(w.name+"/"+c.name, func(b *testing.B) {
				if !same(run(b, c, value, func() any { return reflect.New(t).Interface() }), value) {
					b.Fatal("the value did not come back")
				}
			})
		}
	}
}

// bareCopy is the least that any codec must do for the floats.
func bareCopy(b *testing.B) {
	xs := features().(*generated.Features).X
	for range 2 {
		b.Run("floats/bare-copy", func(b *testing.B) {
			var got []float32
			for b.Loop() {
				got = slices.Clone(xs)
			}
			if !slices.Equal(got, xs) {
				b.Fatal("the copy differs")
			}
		})
	}
}

func BenchmarkEncode(b *testing.B) {
	defer bareCopy(b)
	eachCodec(b, func(b *testing.B, c codec, value any, fresh func() any) any {
		var data []byte
		for b.Loop() {
			data = must(c.marshal(value))
		}
		decoded := fresh()
		return must(decoded, c.unmarshal(data, decoded))
	})
}

func BenchmarkDecode(b *testing.B) {
	defer bareCopy(b)
	eachCodec(b, func(b *testing.B, c codec, value any, fresh func() any) (decoded any) {
		data := must(c.marshal(value))
		for b.Loop() {
			decoded = fresh()
			must(decoded, c.unmarshal(data, decoded))
		}
		return decoded
	})
}
