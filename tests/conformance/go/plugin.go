package main

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"time"

	"example.com/slug"
	"upcaster"
)

func init() {
	upcaster.Register(upcaster.Plugin{
		Name:    "go",
		Prepare: prepare,
		Steps: []upcaster.Step{
			{From: 1, To: 2, JSON: obey, Drops: true, Context: true},
			{From: 1, To: 2, Bytes: widen, Domain: "go-stats", OldSize: 8, NewSize: 12},
			{From: 1, To: 2, JSON: healthToRatio, Domain: "player-go"},
			{From: 4, To: 5, JSON: relay, Domain: "relay"},
		},
	})
}

var (
	calls  int
	leaked [][]byte
)

func prepare(parameters *upcaster.Value) error {
	if parameters.Has("refuse") {
		return errors.New("asked to refuse")
	}
	return nil
}

func obey(record *upcaster.Value, call *upcaster.Call) error {
	switch order := record.Get("do").Text(); order {
	case "rename":
		record.Rename("a", "b")
	case "add":
		id := upcaster.As[*big.Int](record.Get("id"))
		record.Set("id", id.Add(id, big.NewInt(1)))
	case "keep":
		return upcaster.Keep
	case "drop":
		return upcaster.Drop
	case "lose":
		call.ReportLoss("lost a %s", "thing")
	case "print":
		fmt.Println("hello")
	case "context":
		record.Set("key", call.Key())
		record.Set("from", call.FromVersion())
	case "id":
		sum := sha256.Sum256([]byte("player/" + call.Key()))
		record.Set("id", fmt.Sprintf("%x", sum[:16]))
	case "parameters":
		record.Set("tenant", call.Parameters().Get("tenant"))
	case "count":
		calls++
		record.Set("calls", calls)
	case "leak":
		leaked = append(leaked, make([]byte, 64<<10))
	case "package":
		record.Set("slug", slug.Make("Hello World"))
	case "error":
		return errors.New("asked to fail")
	case "crash":
		leaked[calls] = nil // crashes here
	case "clock":
		record.Set("now", time.Now())
	case "random":
		record.Set("roll", rand.IntN(6))
	default:
		obeyGoOnly(order, record)
	}
	return nil
}

func widen(old []byte, _ *upcaster.Call) ([]byte, error) {
	health := int32(binary.LittleEndian.Uint32(old))
	result := make([]byte, 12)
	binary.LittleEndian.PutUint32(result, math.Float32bits(float32(health)/100))
	copy(result[4:], old[4:])
	return result, nil
}

func healthToRatio(record *upcaster.Value, _ *upcaster.Call) error {
	record.Set("health", record.Get("health").Float()/100)
	record.Set("shield", 0)
	return nil
}

func relay(record *upcaster.Value, _ *upcaster.Call) error {
	record.Get("via").Append("go")
	return nil
}

func main() {}
