//go:build linux || darwin

package bench

import (
	"bufio"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/offband-format/offband/store"
	"github.com/offband-format/offband/tensor"
)

// The cases are those of suites/store.py, so that the two clients can be compared.

const storeFloats = 1 << 27 // 1 GiB

type storeMessage struct {
	ID    int            `offband:"id"`
	Model string         `offband:"model"`
	TS    float64        `offband:"ts"`
	X     *tensor.Tensor `offband:"x"`
	Mask  *tensor.Tensor `offband:"mask"`
	Opts  struct {
		K int     `offband:"k"`
		T float64 `offband:"t"`
	} `offband:"opts"`
}

func storeCheck(b *testing.B, err error) {
	if err != nil {
		b.Helper()
		b.Fatal(err)
	}
}

// storeStart runs the server in a process of its own, as Python does.
func storeStart(b *testing.B, command string) (client *store.Client, stop func()) {
	server := exec.Command(command, "serve", "--until-eof", "--memory=3GiB", "--idle=1h")
	lifeline, err := server.StdinPipe()
	storeCheck(b, err)
	out, err := server.StdoutPipe()
	storeCheck(b, err)
	storeCheck(b, server.Start())
	address, err := bufio.NewReader(out).ReadString('\n')
	storeCheck(b, err)
	client, err = store.Dial(strings.TrimSpace(address))
	storeCheck(b, err)
	return client, func() {
		client.Close()
		lifeline.Close()
		storeCheck(b, server.Wait())
	}
}

func storePut(b *testing.B, c *store.Client, v any) store.ID {
	id, err := c.Put(v)
	storeCheck(b, err)
	return id
}

// storeRead gets the large array and checks one element in every step.
func storeRead(b *testing.B, get func(store.Key) (*store.Object, error), id store.ID, step int) {
	o, err := get(id)
	storeCheck(b, err)
	defer o.Release()
	t, err := o.Root().Tensor()
	storeCheck(b, err)
	xs, err := tensor.View[float64](t)
	storeCheck(b, err)
	for i := 0; i < storeFloats; i += step {
		if xs[i] != float64(i) {
			b.Fatalf("element %d is %v", i, xs[i])
		}
	}
}

func BenchmarkStore(b *testing.B) {
	command := filepath.Join(b.TempDir(), "offband")
	build := exec.Command("go", "build", "-o", command, "./cmd/offband")
	build.Dir = ".."
	if out, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	run := func(name string, job func(b *testing.B, c *store.Client)) {
		b.Run(name+"/offband", func(b *testing.B) {
			c, stop := storeStart(b, command)
			defer stop()
			job(b, c)
		})
	}
	var large []float64
	array := func() []float64 {
		if large == nil {
			large = make([]float64, storeFloats)
			for i := range large {
				large[i] = float64(i)
			}
		}
		return large
	}

	run("message", func(b *testing.B, c *store.Client) {
		m := storeMessage{ID: 7, Model: "resnet", TS: 1.5}
		m.X, _ = tensor.New(make([]float32, 3*32*32), 3, 32, 32)
		m.Mask, _ = tensor.New(make([]bool, 32))
		for b.Loop() {
			o, err := c.Take(storePut(b, c, &m))
			storeCheck(b, err)
			var got storeMessage
			if storeCheck(b, o.Root().Unmarshal(&got)); got.Model != m.Model || got.X.Len() != m.X.Len() {
				b.Fatal(got)
			}
			o.Release()
		}
	})
	run("get-1GiB", func(b *testing.B, c *store.Client) {
		id := storePut(b, c, array())
		for b.Loop() {
			storeRead(b, c.Get, id, storeFloats)
		}
	})
	run("borrow-1GiB", func(b *testing.B, c *store.Client) {
		id := storePut(b, c, array())
		for b.Loop() {
			storeRead(b, c.Borrow, id, storeFloats)
		}
	})
	run("first-pass-1GiB", func(b *testing.B, c *store.Client) {
		id := storePut(b, c, array())
		for b.Loop() { // each get is a new mapping, with no page tables
			storeRead(b, c.Get, id, 512)
		}
	})
	run("put-1GiB-reused", func(b *testing.B, c *store.Client) {
		id := storePut(b, c, array())
		for b.Loop() {
			storeCheck(b, c.Delete(id))
			id = storePut(b, c, large)
		}
		storeRead(b, c.Get, id, 512)
	})
	b.Run("put-1GiB-fresh/offband", func(b *testing.B) {
		array()
		for b.Loop() {
			b.StopTimer()
			c, stop := storeStart(b, command)
			b.StartTimer()
			id := storePut(b, c, large)
			b.StopTimer()
			storeRead(b, c.Get, id, 512)
			stop()
			b.StartTimer()
		}
	})
	b.Run("start/offband", func(b *testing.B) {
		for b.Loop() {
			c, stop := storeStart(b, command)
			storePut(b, c, 1)
			b.StopTimer()
			stop()
			b.StartTimer()
		}
	})
	for _, count := range []int{1000, 1_000_000} {
		b.Run(fmt.Sprintf("among-%d/offband", count), func(b *testing.B) {
			c, stop := storeStart(b, command)
			defer stop()
			ids := make([]store.ID, count)
			for i := range ids {
				ids[i] = storePut(b, c, i)
			}
			for i := 0; b.Loop(); i = (i + 7919) % count {
				o, err := c.Take(ids[i])
				storeCheck(b, err)
				if n, err := o.Root().Int(); err != nil || n != int64(i) {
					b.Fatal(n, err)
				}
				o.Release()
				ids[i] = storePut(b, c, i)
			}
		})
	}
}
