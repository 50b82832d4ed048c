package vm_test

import (
	"fmt"
	"log"

	"github.com/offband-format/offband/pickle5/vm"
)

func ExampleRun() {
	result, err := vm.Run([]byte("cos\nsystem\n(Vecho hello\ntR."), vm.Config{})
	if err != nil {
		log.Fatal(err)
	}
	call := result.Value.(*vm.Object)
	fmt.Println(call.Class, call.Args)
	// Output: os.system [echo hello]
}
