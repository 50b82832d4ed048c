package bench

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/internal/mmap"
	"github.com/offband-format/offband/table"
)

var tableShapes = []struct {
	name                   string
	rows, columns, batches int
}{{"1M x 20", 1 << 20, 20, 1}, {"1M x 20 in 64 batches", 1 << 14, 20, 64}, {"100 x 700", 100, 700, 1}}

// sampleBatches has columns of floats, and every fourth one of strings.
func sampleBatches(rows, columns, count int) (batches []arrow.RecordBatch) {
	floats, texts := array.NewFloat64Builder(memory.DefaultAllocator), array.NewStringBuilder(memory.DefaultAllocator)
	for range count {
		fields, arrays := make([]arrow.Field, columns), make([]arrow.Array, columns)
		for i := range columns {
			var builder array.Builder = floats
			for row := range rows {
				if i%4 < 3 {
					floats.Append(float64(row))
				} else {
					texts.Append("row " + strconv.Itoa(row))
					builder = texts
				}
			}
			arrays[i] = builder.NewArray()
			fields[i] = arrow.Field{Name: fmt.Sprint("c", i), Type: arrays[i].DataType()}
		}
		batches = append(batches, array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(rows)))
	}
	return batches
}

func writeArrowFile(out *bytes.Buffer, batches []arrow.RecordBatch) []byte {
	out.Reset()
	w := must(ipc.NewFileWriter(out, ipc.WithSchema(batches[0].Schema())))
	for _, batch := range batches {
		must(0, w.Write(batch))
	}
	return must(out, w.Close()).Bytes()
}

func readArrowFile(data []byte, validate bool) arrow.Table {
	r := must(ipc.NewMappedFileReader(data, ipc.WithBodySizeLimit(0)))
	batches := make([]arrow.RecordBatch, r.NumRecords())
	for i := range batches {
		if batches[i] = must(r.RecordBatchAt(i)); validate {
			must(0, array.ValidateRecordFull(batches[i]))
		}
	}
	return array.NewTableFromRecords(r.Schema(), batches)
}

func checkTable(b *testing.B, t arrow.Table, rows, batches int) {
	last := t.Column(3).Data().Chunk(batches - 1).(*array.String)
	if t.NumRows() != int64(rows*batches) || last.Value(rows-1) != "row "+strconv.Itoa(rows-1) {
		b.Fatal("wrong table")
	}
}

func mapped(b *testing.B, data []byte) []byte {
	path := filepath.Join(b.TempDir(), "table")
	must(0, os.WriteFile(path, data, 0o600))
	m := must(mmap.Open(path))
	b.Cleanup(func() { must(0, m.Close()) })
	return m.Bytes()
}

func benchmarkOpenTable(b *testing.B, validate bool, opts ...decode.Option) {
	for _, shape := range tableShapes {
		batches := sampleBatches(shape.rows, shape.columns, shape.batches)
		blob := mapped(b, must(offband.Marshal(array.NewTableFromRecords(batches[0].Schema(), batches))))
		file := mapped(b, writeArrowFile(new(bytes.Buffer), batches))
		open := func(name string, use func(*testing.B, arrow.Table)) {
			b.Run(name+"/offband", func(b *testing.B) {
				for b.Loop() {
					use(b, must(table.From(decode.Parse(blob, opts...))))
				}
			})
			b.Run(name+"/arrow-go", func(b *testing.B) {
				for b.Loop() {
					use(b, readArrowFile(file, validate))
				}
			})
		}
		open(shape.name, func(b *testing.B, t arrow.Table) { checkTable(b, t, shape.rows, shape.batches) })
		if !validate { // offband wraps a column only when it is asked for
			open(shape.name+",_every_column", func(b *testing.B, t arrow.Table) {
				for i := range shape.columns {
					if t.Column(i).Len() != shape.rows*shape.batches {
						b.Fatal("wrong length")
					}
				}
				checkTable(b, t, shape.rows, shape.batches)
			})
		}
	}
}

func BenchmarkOpenTrustedTable(b *testing.B) { benchmarkOpenTable(b, false, decode.Trusted()) }

func BenchmarkOpenAndValidateTable(b *testing.B) { benchmarkOpenTable(b, true) }

// Both write into warm memory. offband also validates what it writes.
func BenchmarkWriteTable(b *testing.B) {
	for _, shape := range tableShapes {
		b.Run(shape.name, func(b *testing.B) {
			batches := sampleBatches(shape.rows, shape.columns, shape.batches)
			t := array.NewTableFromRecords(batches[0].Schema(), batches)
			b.Run("offband", func(b *testing.B) {
				blob := must(offband.Marshal(t))
				clear(blob)
				for b.Loop() {
					must(0, must(encode.New(t)).Into(blob))
				}
				checkTable(b, must(table.From(decode.Parse(blob))), shape.rows, shape.batches)
			})
			b.Run("arrow-go", func(b *testing.B) {
				var out bytes.Buffer
				clear(writeArrowFile(&out, batches))
				for b.Loop() {
					writeArrowFile(&out, batches)
				}
				checkTable(b, readArrowFile(out.Bytes(), true), shape.rows, shape.batches)
			})
		})
	}
}
