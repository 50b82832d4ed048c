// Command foreign lets Python tests use package foreign. It answers each line
// of JSON on its input with one on its output.
package main

import (
	"encoding/json"
	"os"
	"runtime"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/foreign"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
)

type request struct {
	In, Out     string
	Path        []any // of the part to write or locate
	AllowPickle bool
	Locate      bool
}

type reply struct {
	Error       string   `json:"error"`
	Format      string   `json:"format"`
	Compression string   `json:"compression"`
	Globals     []string `json:"globals"`
	Verify      string   `json:"verify"`
	Heap        uint64   `json:"heap"`   // allocated by Open
	Offset      int64    `json:"offset"` // of the located tensor in the file, or -1
}

func main() {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var q request
		if in.Decode(&q) != nil {
			return
		}
		var r reply
		if err := serve(q, &r); err != nil {
			r.Error = err.Error()
		}
		if out.Encode(r) != nil {
			return
		}
	}
}

func serve(q request, r *reply) error {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f, err := foreign.Open(q.In)
	if err != nil {
		return err
	}
	defer f.Close()
	runtime.ReadMemStats(&after)
	r.Format, r.Compression, r.Globals, r.Heap = f.Format(), f.Compression(), f.Globals(), after.TotalAlloc-before.TotalAlloc
	if err := f.Verify(); err != nil {
		r.Verify = err.Error()
	}
	v := f.Root()
	for _, step := range q.Path {
		if index, ok := step.(float64); ok {
			step = int(index)
		}
		v = v.Get(step)
	}
	if q.Locate {
		t, err := v.Tensor()
		if err != nil {
			return err
		}
		r.Offset = offset(t, f.Bytes())
	}
	if q.Out == "" {
		return nil
	}
	options := []decode.Option{foreign.WithMetadata(f.Metadata())}
	if q.AllowPickle {
		options = append(options, foreign.AllowInert())
	}
	return foreign.WriteFile(q.Out, v, options...)
}

func offset(t *tensor.Tensor, file []byte) int64 {
	data, _ := t.Memory()
	if at := mem.Address(data) - mem.Address(file); at < uintptr(len(file)) {
		return int64(at)
	}
	return -1
}
