// Command repetitive writes rows that have many parts and take one byte each in a column.
package main

import (
	"log"
	"os"

	"github.com/offband-format/offband"
)

type row struct {
	A struct {
		B struct{ C struct{ D struct{ E bool } } }
	}
}

func main() {
	rows := make([]row, 400_000)
	rows[len(rows)-1].A.B.C.D.E = true
	if err := offband.WriteFile(os.Args[1], rows); err != nil {
		log.Fatal(err)
	}
}
