package bench

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/offband-format/offband/foreign"
	"github.com/offband-format/offband/tensor"
)

// A rawTensor is the form that suits the peers best: they copy its bytes whole,
// or not at all, where a []float32 would go number by number.
type rawTensor struct {
	DType string
	Shape []int
	Data  []byte
}

func rawTensors(weights map[string]*tensor.Tensor) map[string]rawTensor {
	raw := map[string]rawTensor{}
	for name, t := range weights {
		raw[name] = rawTensor{t.DType().String(), append([]int(nil), t.Shape()...), must(t.Bytes())}
	}
	return raw
}

func sameWeights(got any, want map[string]rawTensor) bool {
	if weights, ok := got.(*map[string]*tensor.Tensor); ok {
		got = new(rawTensors(*weights))
	}
	raw := *got.(*map[string]rawTensor)
	for name, t := range want {
		other := raw[name]
		if other.DType != t.DType || !reflect.DeepEqual(other.Shape, t.Shape) || !bytes.Equal(other.Data, t.Data) {
			return false
		}
	}
	return len(raw) == len(want)
}

func eachModel(b *testing.B, run job) {
	paths := must(filepath.Glob(filepath.Join(os.Getenv("OFFBAND_MODELS"), "*.safetensors")))
	if os.Getenv("OFFBAND_MODELS") == "" || len(paths) == 0 {
		b.Skip("set OFFBAND_MODELS to a folder of .safetensors files")
	}
	for _, path := range paths {
		b.Run(strings.TrimSuffix(filepath.Base(path), ".safetensors"), func(b *testing.B) {
			var weights map[string]*tensor.Tensor
			must(0, must(foreign.Parse(must(os.ReadFile(path)))).Root().Unmarshal(&weights))
			raw := rawTensors(weights)
			for _, c := range codecs() {
				var v any = &raw
				if c.name == "msgp" {
					continue
				} else if c.name == "offband" {
					v = &weights
				}
				b.Run(c.name, func(b *testing.B) {
					if !sameWeights(run(b, c, v), raw) {
						b.Fatal("the weights did not come back")
					}
				})
			}
		})
	}
}

func BenchmarkEncodeWeights(b *testing.B) { eachModel(b, encodeJob) }

func BenchmarkDecodeWeights(b *testing.B) { eachModel(b, decodeJob) }
