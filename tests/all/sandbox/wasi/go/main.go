// A plugin with no SDK. Each record is an order.
package main

import (
	cryptorand "crypto/rand"
	"fmt"
	"math/rand"
	"os"
	"runtime"
	"time"
	"unsafe"
)

const manifest = `{"name":"guest","compatibility":{"migration_steps":[{"from_version":1,"to_version":2}]}}`

var (
	started = time.Now()
	garbage []byte
	result  string
	reply   [6]uint32
	arena   [1 << 16]uint64
	used    uint32
)

func obey(order string) any {
	switch order {
	case "collect":
		var stats runtime.MemStats
		for range 200 {
			garbage = make([]byte, 100_000)
		}
		runtime.ReadMemStats(&stats)
		unasked := stats.NumGC
		runtime.GC()
		return unasked > 1
	case "map":
		keys := ""
		for key := range map[string]bool{"a": true, "b": true, "c": true, "d": true} {
			keys += key
		}
		return keys
	case "clock":
		return time.Now().Year()
	case "stopwatch":
		_ = time.Since(started)
		return time.Now().Year()
	case "started":
		return started.Year()
	case "dice":
		return rand.Int63()
	case "token":
		return cryptorand.Text()
	case "sleep":
		time.Sleep(time.Hour)
	case "panic":
		panic("no such level")
	}
	return len(os.Args) + len(os.Environ())
}

// The adapter allocates while the runtime starts, so this stays off Go's heap.
//
//go:wasmexport cabi_realloc
func realloc(_, _, _, size uint32) unsafe.Pointer {
	block := unsafe.Pointer(&arena[used])
	used += (size + 15) / 16 * 2
	return block
}

func lend(text string) (address, size uint32) {
	return uint32(uintptr(unsafe.Pointer(unsafe.StringData(text)))), uint32(len(text))
}

//go:wasmexport upcaster:plugin/migrations@1.0.0#describe
func describe() unsafe.Pointer {
	reply[0], reply[1] = lend(manifest)
	return unsafe.Pointer(&reply)
}

//go:wasmexport upcaster:plugin/migrations@1.0.0#prepare
func prepare(string) unsafe.Pointer {
	reply[0] = 0
	return unsafe.Pointer(&reply)
}

//go:wasmexport upcaster:plugin/migrations@1.0.0#migrate
func migrate(_ uint32, order, _ string) unsafe.Pointer {
	result = fmt.Sprint(obey(order))
	reply = [6]uint32{0, 1}
	reply[2], reply[3] = lend(result)
	return unsafe.Pointer(&reply)
}

func main() {}
