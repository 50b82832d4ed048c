package bench

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	shamaton "github.com/shamaton/msgpack/v3"
	"github.com/tinylib/msgp/msgp"
	vmihailenco "github.com/vmihailenco/msgpack/v5"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/bench/generated"
	"github.com/offband-format/offband/value"
)

type codec struct {
	name      string
	marshal   func(v any) ([]byte, error)
	unmarshal func(data []byte, v any) error
}

func codecs() []codec {
	cborEncoder := must(cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode())
	cborDecoder := must(cbor.DecOptions{MaxArrayElements: 1 << 30, MaxMapPairs: 1 << 30}.DecMode())
	gob.Register(map[string]any{})
	gob.Register([]any{})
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

// document is a request as encoding/json would give it.
func document() any {
	return new(map[string]any{
		"id": "req-8f3a61c2", "model": "all-MiniLM-L6-v2", "stream": false, "temperature": 0.7, "max_tokens": 256.0,
		"stop": []any{"\n\n", "END"},
		"user": map[string]any{"id": 48213.0, "name": "Zoë", "plan": "team", "verified": true},
		"messages": []any{
			map[string]any{"role": "system", "content": "Answer in one sentence."},
			map[string]any{"role": "user", "content": "Why is the sky blue?"},
		},
	})
}

func flatMap() any {
	return new(map[string]any{"id": 7, "model": "resnet", "time": 1.5, "k": 5, "temperature": 0.7, "ok": true})
}

func numberedKeys() any {
	m := map[string]int{}
	for i := range 100_000 {
		m[fmt.Sprint("user", i)] = i
	}
	return &m
}

// vocabulary has keys of many lengths, which share their starts as words do.
func vocabulary() any {
	random, m := rand.New(rand.NewPCG(1, 2)), map[string]int32{}
	parts := strings.Fields("a e i o u an the re in con ing er ed s st tion al ly pro de un é ch m p t ##")
	for len(m) < 100_000 {
		var word string
		for range 1 + random.IntN(6) {
			word += parts[random.IntN(len(parts))]
		}
		m[word] = int32(len(m))
	}
	return &m
}

func numberKeys() any {
	random, m := rand.New(rand.NewPCG(1, 2)), map[int64]float64{}
	for len(m) < 100_000 {
		m[random.Int64N(1e12)] = random.Float64()
	}
	return &m
}

// Each is made when its turn comes, so that the collector scans no other.
var workloads = []struct {
	name string
	make func() any
}{
	{"records", func() any { return records(100_000, "user") }},
	{"records-1000", func() any { return records(1000, "user") }},
	{"records-non-ascii", func() any { return records(100_000, "пользователь") }},
	{"records-optional", events},
	{"records-nested", orders},
	{"structs-1", func() any { return records(1, "user") }},
	{"structs-4", func() any { return records(4, "user") }},
	{"structs-16", func() any { return records(16, "user") }},
	{"structs-63", func() any { return records(63, "user") }},
	{"floats", features},
	{"scalars", func() any {
		return &generated.Scalars{ID: 7, Model: "resnet", Time: 1.5, K: 5, Temperature: 0.7, OK: true}
	}},
	{"map-of-any", flatMap},
	{"map-of-any-nested", document},
	{"map-100000-numbered", numberedKeys},
	{"map-100000-words", vocabulary},
	{"map-100000-ints", numberKeys},
}

// plain undoes each library's choice of types for what is in an any.
func plain(x any) any {
	v, m := reflect.ValueOf(x), map[any]any{}
	switch d, isDict := x.(value.Dict); {
	case isDict:
		for _, item := range d {
			m[item.Key] = plain(item.Value)
		}
	case v.Kind() == reflect.Map:
		for key, item := range v.Seq2() {
			m[key.Interface()] = plain(item.Interface())
		}
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			m[i] = plain(v.Index(i).Interface())
		}
	case v.CanUint():
		return int64(v.Uint())
	case v.CanInt():
		return v.Int()
	default:
		return x
	}
	return m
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
	case *map[string]any:
		return reflect.DeepEqual(plain(*got), plain(*want.(*map[string]any)))
	}
	return reflect.DeepEqual(got, want)
}

// A job times a codec on what the pointer v points to, and returns what came back.
type job func(b *testing.B, c codec, v any) (decoded any)

func encodeJob(b *testing.B, c codec, v any) any {
	var data []byte
	for range 4 { // or whoever goes first pays for growing the heap
		data = must(c.marshal(v))
	}
	for b.Loop() {
		data = must(c.marshal(v))
	}
	decoded := reflect.New(reflect.TypeOf(v).Elem()).Interface()
	return must(decoded, c.unmarshal(data, decoded))
}

func decodeJob(b *testing.B, c codec, v any) (decoded any) {
	data, t := must(c.marshal(v)), reflect.TypeOf(v).Elem()
	for b.Loop() {
		decoded = reflect.New(t).Interface()
		must(decoded, c.unmarshal(data, decoded))
	}
	return decoded
}

func eachCodec(b *testing.B, run job) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			v := w.make()
			for _, c := range codecs() {
				if _, generated := v.(msgp.Marshaler); c.name == "msgp" && !generated {
					continue
				}
				b.Run(c.name, func(b *testing.B) {
					if !same(run(b, c, v), v) {
						b.Fatal("the value did not come back")
					}
				})
			}
		})
	}
}

// bareCopy is the least that any codec must do for the floats.
func bareCopy(b *testing.B) {
	xs := features().(*generated.Features).X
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

func BenchmarkEncode(b *testing.B) {
	eachCodec(b, encodeJob)
	bareCopy(b)
}

func BenchmarkDecode(b *testing.B) {
	eachCodec(b, decodeJob)
	bareCopy(b)
}
