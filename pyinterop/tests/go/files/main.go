// Command files does one thing with a file through the Go API, for tests that
// cap its memory, kill it or fail its system calls.
//
//	files any|typed|rows|verify PATH   read it, and print the bytes allocated
//	files rewrite PATH                 read it, write it to memory, and print the same
//	files convert PATH OUT             read it, write it to a file, and print the same
//	files write|writer PATH COUNT      write {"x": COUNT int64s that equal COUNT}
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"runtime"
	"slices"
	"strconv"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/foreign"
	"github.com/offband-format/offband/table"
	"github.com/offband-format/offband/tensor"
)

// strace counts system calls thread by thread.
func init() { runtime.LockOSThread() }

func main() {
	log.SetFlags(0)
	var err error
	switch mode, path := os.Args[1], os.Args[2]; mode {
	case "write", "writer":
		count, _ := strconv.Atoi(os.Args[3])
		err = write(mode, path, count)
	default:
		err = read(mode, path)
	}
	if err != nil {
		log.Fatal(err)
	}
}

type tree []tree

func read(mode, path string) error {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f, err := foreign.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	switch mode {
	case "any":
		_, err = f.Root().Any()
	case "typed":
		err = f.Root().Unmarshal(new(tree))
	case "rows":
		for _, err = range table.Rows(f.Root()) {
		}
	case "verify":
		err = f.Verify()
	case "convert":
		err = foreign.WriteFile(os.Args[3], f.Root())
	case "rewrite":
		err = offband.Write(io.Discard, f.Root())
	}
	runtime.ReadMemStats(&after)
	fmt.Println(after.TotalAlloc - before.TotalAlloc)
	return err
}

func write(mode, path string, count int) error {
	xs := slices.Repeat([]int64{int64(count)}, count)
	if mode == "write" {
		return offband.WriteFile(path, map[string]any{"x": xs})
	}
	w, err := encode.Create(path)
	if err != nil {
		return err
	}
	defer w.Close()
	t, err := w.Reserve("x", tensor.DTypeOf[int64](), count)
	if err != nil {
		return err
	}
	room, err := tensor.View[int64](t)
	if err != nil {
		return err
	}
	copy(room, xs)
	return w.Commit()
}
