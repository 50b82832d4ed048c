// Command tensor lets Python's tests compare package tensor with numpy. Each
// request is a line of JSON and then its bytes, and so is each reply.
package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
)

type request struct {
	Op, DType, To  string
	Shape, Strides []int
	Offset, Size   int
}

func main() {
	in := bufio.NewReader(os.Stdin)
	for {
		line, err := in.ReadBytes('\n')
		if err != nil {
			return
		}
		var r request
		if err := json.Unmarshal(line, &r); err != nil {
			log.Fatal(err)
		}
		data := mem.Aligned(r.Size)
		if _, err := io.ReadFull(in, data); err != nil {
			log.Fatal(err)
		}
		out, err := answer(r, data)
		if err != nil {
			out = []byte(err.Error())
		}
		fmt.Printf("{\"ok\": %t, \"size\": %d}\n%s", err == nil, len(out), out)
	}
}

func answer(r request, data []byte) ([]byte, error) {
	d, err := tensor.ParseDType(r.DType)
	if err != nil {
		return nil, err
	}
	t, err := tensor.FromStrides(data, d, r.Shape, r.Strides, r.Offset)
	if err != nil {
		return nil, err
	}
	switch r.Op {
	case "write":
		var out bytes.Buffer
		_, err := t.WriteTo(&out)
		return out.Bytes(), err
	case "convert":
		to, err := tensor.ParseDType(r.To)
		if err != nil {
			return nil, err
		}
		out := mem.Aligned(t.Len() * to.Size())
		return out, t.ConvertTo(out, to)
	case "times":
		return asJSON(tensor.Times(t))
	case "durations":
		return asJSON(tensor.Values[time.Duration](t))
	case "strings":
		return asJSON(tensor.Strings(t))
	}
	return round(t, r.To)
}

func asJSON(x any, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return json.Marshal(x)
}

func round(t *tensor.Tensor, to string) ([]byte, error) {
	xs, err := tensor.Values[float32](t)
	if err != nil {
		return nil, err
	}
	return map[string]func([]float32) []byte{
		"<f2":             roundAll[tensor.F16],
		"bfloat16":        roundAll[tensor.BF16],
		"float8_e4m3fn":   roundAll[tensor.F8E4M3FN],
		"float8_e4m3fnuz": roundAll[tensor.F8E4M3FNUZ],
		"float8_e5m2":     roundAll[tensor.F8E5M2],
		"float8_e5m2fnuz": roundAll[tensor.F8E5M2FNUZ],
		"float8_e8m0fnu":  roundAll[tensor.F8E8M0FNU],
	}[to](xs), nil
}

func roundAll[T tensor.SmallFloat](xs []float32) []byte {
	out := make([]T, len(xs))
	for i, x := range xs {
		out[i] = tensor.Round[T](x)
	}
	return mem.Bytes(out)
}
