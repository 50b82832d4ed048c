package table_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/table"
)

func cities() arrow.Table {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "city", Type: arrow.BinaryTypes.String},
		{Name: "height", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
	}, nil)
	rows := `[{"city": "Quito", "height": 2850}, {"city": "Atlantis"}]`
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(rows))
	if err != nil {
		log.Fatal(err)
	}
	return array.NewTableFromRecords(schema, []arrow.RecordBatch{batch})
}

func Example() {
	type report struct {
		Title  string      `offband:"title"`
		Cities arrow.Table `offband:"cities"`
	}
	data, err := offband.Marshal(report{"Heights", cities()})
	if err != nil {
		log.Fatal(err)
	}
	var r report
	if err := offband.Unmarshal(data, &r); err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Title, r.Cities.Column(1).Data().Chunk(0))
	// Output: Heights [2850 (null)]
}

func ExampleToFrame() {
	frame, err := table.ToFrame(cities(), "city")
	if err != nil {
		log.Fatal(err)
	}
	data, err := offband.Marshal(frame) // offband.loads(data) is a DataFrame
	if err != nil {
		log.Fatal(err)
	}
	for row, err := range table.Rows(decode.Parse(data)) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(row)
	}
	// Output:
	// [{height 2850} {city Quito}]
	// [{height <nil>} {city Atlantis}]
}
