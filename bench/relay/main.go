// Command relay is the Go side of suites/relay.py. It takes a model's weights
// from Python, finds each tensor, and hands them all back.
//
// Each line of input is a way, where to read and where to write. It answers with
// the number of tensors.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/nlpodyssey/safetensors"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/store"
	"github.com/offband-format/offband/tensor"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](x T, err error) T {
	check(err)
	return x
}

func throughStore(client *store.Client, in, out string) int {
	object := must(client.Get(store.Name(in)))
	defer object.Release()
	var weights map[string]*tensor.Tensor
	check(object.Root().Unmarshal(&weights))
	must(client.Put(weights, store.Name(out)))
	return len(weights)
}

func throughFiles(in, out string) int {
	file := must(offband.Open(in))
	defer file.Close()
	var weights map[string]*tensor.Tensor
	check(file.Root().Unmarshal(&weights))
	check(offband.WriteFile(out, weights))
	return len(weights)
}

func throughSafetensors(in, out string) int {
	weights := map[string]safetensors.TensorView{}
	for _, named := range must(safetensors.Deserialize(must(os.ReadFile(in)))).Tensors() {
		weights[named.Name] = named.TensorView
	}
	file := must(os.Create(out))
	check(safetensors.SerializeToWriter(weights, nil, file))
	check(file.Close())
	return len(weights)
}

func main() {
	client := must(store.Dial(os.Args[1]))
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		job := strings.Split(lines.Text(), "\t")
		switch in, out := job[1], job[2]; job[0] {
		case "store":
			fmt.Println(throughStore(client, in, out))
		case "files":
			fmt.Println(throughFiles(in, out))
		case "safetensors":
			fmt.Println(throughSafetensors(in, out))
		}
	}
}
