package upcaster

// The contract by the canonical ABI. The adapter that `upcaster build` adds calls these.

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"syscall"
	"unsafe"
)

const (
	succeeded, failed            = 0, 1
	unchanged, replaced, dropped = 0, 1, 2
)

var (
	reply [6]uint32
	// The collector cannot see addresses that the host holds, so these keep their targets alive.
	arguments, results []unsafe.Pointer

	output [4000]byte
)

//go:wasmexport allocate
func exportAllocate(size uint32) unsafe.Pointer {
	block := unsafe.Pointer(unsafe.SliceData(make([]byte, size)))
	arguments = append(arguments, block)
	return block
}

//go:wasmexport describe
func exportDescribe() unsafe.Pointer {
	reply[0], reply[1] = lend(manifest())
	return unsafe.Pointer(&reply)
}

//go:wasmexport prepare
func exportPrepare(parameters string) unsafe.Pointer {
	if err := prepare(parameters); err != nil {
		return fail(err)
	}
	warmUp()
	reply[0] = succeeded
	return unsafe.Pointer(&reply)
}

//go:wasmexport migrate
func exportMigrate(step uint32, old *byte, size uint32, context string) unsafe.Pointer {
	return migrate(&registered.Steps[step], unsafe.Slice(old, size), context)
}

func migrate(step *Step, old []byte, context string) unsafe.Pointer {
	arguments, results = arguments[:0], results[:0]
	call := Call{context: context}
	result, err := step.run(old, &call)
	switch {
	case err == nil:
		reply[1] = replaced
		reply[2], reply[3] = lend(result)
	case errors.Is(err, Keep):
		reply[1] = unchanged
	case errors.Is(err, Drop):
		reply[1] = dropped
	default:
		return fail(err)
	}
	if text := printed(); text != "" {
		call.losses = append(call.losses, text)
	}
	losses := make([][2]uint32, len(call.losses))
	for index, loss := range call.losses {
		losses[index][0], losses[index][1] = lend(loss)
	}
	reply[0] = succeeded
	reply[4], reply[5] = 0, uint32(len(losses))
	if len(losses) > 0 {
		reply[4] = pin(unsafe.Pointer(&losses[0]))
	}
	return unsafe.Pointer(&reply)
}

func fail(err error) unsafe.Pointer {
	reply[0] = failed
	reply[1], reply[2] = lend(line(fmt.Sprint(err)) + printed())
	return unsafe.Pointer(&reply)
}

func lend(text string) (address, size uint32) {
	return pin(unsafe.Pointer(unsafe.StringData(text))), uint32(len(text))
}

func pin(pointer unsafe.Pointer) uint32 {
	results = append(results, pointer)
	return uint32(uintptr(pointer))
}

// printed takes what has been printed, which the adapter hands back to a read of standard output.
func printed() string {
	size, _ := syscall.Read(syscall.Stdout, output[:])
	if size <= 0 {
		return ""
	}
	return "\x00" + strings.ToValidUTF8(string(output[:size]), "\uFFFD")
}

// warmUp does once what every record would otherwise repeat, since each starts from this state:
// a collection that is nearly due, growing the stack, and fetching memory for each size of object.
func warmUp() {
	runtime.GC()
	growStack(0)
	for size := 8; size <= 2048; size += max(8, size/16) {
		exportAllocate(uint32(size))
		arguments = append(arguments, unsafe.Pointer(unsafe.SliceData(make([]*byte, size/8))))
	}
	migrate(&Step{JSON: func(record *Value, _ *Call) error {
		record.Set("a", As[map[string]any](record.Get("a")))
		record.Set("b", fmt.Sprint(record.Get("b").Float()))
		return nil
	}}, []byte(`{"a":{"list":[1,"",true]},"b":0.5}`), "")
}

//go:noinline
func growStack(index int) byte {
	var frame [24 << 10]byte
	frame[index] = 1
	return frame[index/2]
}
