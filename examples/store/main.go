// Command store is a Go service that runs a store, publishes arrays and a frame
// in it, and reads the arrays and frames that Python workers make of them.
//
// Run it in this directory, with offband and pandas installed for Python:
//
//	go run . -python python3
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"golang.org/x/sync/errgroup"

	"github.com/offband-format/offband/store"
	"github.com/offband-format/offband/table"
	"github.com/offband-format/offband/tensor"
)

const rows, columns, workers = 1_000_000, 4, 2

func main() {
	python := flag.String("python", "python3", "the interpreter that runs the workers")
	flag.Parse()
	if err := run(*python); err != nil {
		log.Fatal(err)
	}
}

func run(python string) error {
	server, err := store.Serve(store.Config{})
	if err != nil {
		return err
	}
	defer server.Close()
	client, err := store.Dial(server.Address())
	if err != nil {
		return err
	}
	defer client.Close()

	group, ctx := errgroup.WithContext(context.Background())
	for shard := range workers {
		worker := exec.CommandContext(ctx, python, "worker.py", server.Address(), strconv.Itoa(shard), strconv.Itoa(workers))
		worker.Stderr = os.Stderr
		group.Go(worker.Run)
	}
	group.Go(func() error {
		err := publish(client)
		for shard := 0; err == nil && shard < workers; shard++ {
			err = collect(ctx, client, shard)
		}
		return err
	})
	return group.Wait()
}

func publish(client *store.Client) error {
	values := make([]float32, rows*columns)
	for i := range values {
		values[i] = float32(i / columns)
	}
	features, err := tensor.New(values, rows, columns)
	if err != nil {
		return err
	}

	schema := arrow.NewSchema([]arrow.Field{{Name: "region", Type: arrow.BinaryTypes.String}}, nil)
	builder := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	for i := range rows {
		builder.Field(0).(*array.StringBuilder).Append([]string{"east", "west"}[i%2])
	}
	customers, err := table.ToFrame(array.NewTableFromRecords(schema, []arrow.RecordBatch{builder.NewRecordBatch()}), "")
	if err != nil {
		return err
	}

	batch := map[string]any{"features": features, "weights": []float32{1, 1, 1, 1}, "customers": customers}
	_, err = client.Put(batch, store.Name("batch"))
	return err
}

func collect(ctx context.Context, client *store.Client, shard int) error {
	result, err := client.Wait(ctx, store.Name(fmt.Sprint("scores/", shard)))
	if err != nil {
		return err
	}
	defer result.Release()
	t, err := result.Root().Tensor()
	if err != nil {
		return err
	}
	scores, err := tensor.View[float32](t) // the memory that numpy wrote
	if err != nil {
		return err
	}

	summary, err := client.Wait(ctx, store.Name(fmt.Sprint("summary/", shard)))
	if err != nil {
		return err
	}
	defer summary.Release()
	means := map[any]string{}
	for row, err := range table.Rows(summary.Root()) {
		if err != nil {
			return err
		}
		means[row[0].Value] = fmt.Sprintf("%.0f", row[1].Value)
	}
	fmt.Printf("worker %d scored %d rows; the last is %.0f; mean by region: %v\n", shard, len(scores), scores[len(scores)-1], means)
	return nil
}
