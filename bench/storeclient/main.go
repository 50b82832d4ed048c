// Command storeclient is the Go contestant of suites/store.py, which calls on it
// in turn with the Python client.
//
// Each line of input is a job, in JSON. It answers with the seconds that the job
// took each time, and exits if a result is wrong.
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/offband-format/offband/store"
	"github.com/offband-format/offband/tensor"
)

const (
	floats = 1 << 27 // 1 GiB
	page   = 512     // floats
	large  = store.Name("large")
)

type job struct {
	Name    string
	Address string
	Times   int
}

type message struct {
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

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](x T, err error) T {
	check(err)
	return x
}

func timed(times int, run func()) float64 {
	start := time.Now()
	for range times {
		run()
	}
	return time.Since(start).Seconds() / float64(times)
}

func counting() []float64 {
	xs := make([]float64, floats)
	for i := range xs {
		xs[i] = float64(i)
	}
	return xs
}

func elements(o *store.Object) []float64 { return must(tensor.View[float64](must(o.Root().Tensor()))) }

// get times a get as Python's is timed: its elements are read once, off the clock.
func get(times int, get func(store.Key) (*store.Object, error)) float64 {
	seconds := timed(times, func() {
		o := must(get(large))
		if len(elements(o)) != floats {
			log.Panic("the array has another length")
		}
		o.Release()
	})
	o := must(get(large))
	defer o.Release()
	if last := elements(o)[floats-1]; last != floats-1 {
		log.Panicf("the last element is %v", last)
	}
	return seconds
}

// firstPass reads one element of every page, in a mapping that has no page tables yet.
func firstPass(address string) float64 {
	c := must(store.Dial(address))
	defer c.Close()
	o := must(c.Borrow(large))
	defer o.Release()
	xs, total := elements(o), 0.0
	seconds := timed(1, func() {
		sum := 0.0
		for i := 0; i < len(xs); i += page {
			sum += xs[i]
		}
		total = sum
	})
	if total != floats/page*(floats-page)/2 {
		log.Panicf("the sum is %v", total)
	}
	return seconds
}

func putAndGetMessage(c *store.Client, times int) float64 {
	m := message{ID: 7, Model: "resnet", TS: 1.5}
	m.X, m.Mask = must(tensor.New(make([]float32, 3*32*32), 3, 32, 32)), must(tensor.New(make([]bool, 32)))
	return timed(times, func() {
		o := must(c.GetAndDelete(must(c.Put(&m))))
		defer o.Release()
		var got message
		if check(o.Root().Unmarshal(&got)); got.Model != m.Model || got.X.Len() != m.X.Len() {
			log.Panic(got)
		}
	})
}

// start runs a server in a process of its own, as Python does, and puts one value.
func start(command string) float64 {
	server := exec.Command(command, "serve", "--until-eof")
	lifeline, out := must(server.StdinPipe()), must(server.StdoutPipe())
	var c *store.Client
	seconds := timed(1, func() {
		check(server.Start())
		c = must(store.Dial(strings.TrimSpace(must(bufio.NewReader(out).ReadString('\n')))))
		must(c.Put(1))
	})
	check(errors.Join(c.Close(), lifeline.Close(), server.Wait()))
	return seconds
}

func main() {
	var array []float64 // made late, or the heap would grow to twice its size before the first collection
	var c *store.Client
	jobs := map[string]func(job) float64{
		"array":      func(job) float64 { return timed(1, func() { array = counting() }) },
		"dial":       func(j job) float64 { return timed(1, func() { c = must(store.Dial(j.Address)) }) },
		"close":      func(job) float64 { return timed(1, func() { check(c.Close()) }) },
		"start":      func(job) float64 { return start(os.Args[1]) },
		"message":    func(j job) float64 { return putAndGetMessage(c, j.Times) },
		"put":        func(job) float64 { return timed(1, func() { must(c.Put(array, large)) }) },
		"Get":        func(j job) float64 { return get(j.Times, c.Get) },
		"Borrow":     func(j job) float64 { return get(j.Times, c.Borrow) },
		"first pass": func(job) float64 { return firstPass(c.Address()) },
	}
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var j job
		err := in.Decode(&j)
		if errors.Is(err, io.EOF) {
			return
		}
		check(err)
		check(out.Encode(jobs[j.Name](j)))
	}
}
