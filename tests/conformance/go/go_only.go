package main

import (
	cryptorand "crypto/rand"
	"log"
	"math"
	"math/big"
	"math/rand"
	"runtime"
	"slices"
	"strings"
	"time"

	"upcaster"
)

// obeyGoOnly takes the orders that only Go's own tests give.
func obeyGoOnly(order string, record *upcaster.Value) {
	switch order {
	case "collect":
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for range 400 {
			leaked = [][]byte{make([]byte, 64<<10)}
		}
		runtime.ReadMemStats(&after)
		record.Set("collected", after.NumGC > before.NumGC)
	case "goroutine":
		answer := make(chan int)
		go func() {
			time.Sleep(time.Hour)
			answer <- 42
		}()
		record.Set("answer", <-answer)
	case "seeded":
		record.Set("roll", rand.New(rand.NewSource(1)).Intn(100))
	case "log":
		log.Println("hello")
	case "map":
		letters := map[rune]bool{}
		for letter := 'a'; letter <= 'z'; letter++ {
			letters[letter] = true
		}
		var order strings.Builder
		for letter := range letters {
			order.WriteRune(letter)
		}
		record.Set("order", order.String())
	case "reverse":
		items := record.Get("list").Items()
		slices.Reverse(items)
		record.Get("list").Replace(items)
	case "upper":
		inner := record.Get("in").At(0)
		for name, member := range inner.Members() {
			if member.Kind() == upcaster.Null {
				inner.Delete(name)
			} else {
				inner.Rename(name, strings.ToUpper(name))
			}
		}
	case "struct":
		record.Set("a", upcaster.As[struct{ X int }](record.Get("a")))
	case "fields":
		upcaster.As[struct {
			F    float64
			Pair [2]int
		}](record.Get("a"))
	case "big":
		record.Set("a", *upcaster.As[*big.Int](record.Get("a")))
	case "text":
		record.Set("a", record.Get("a").Text()[:1])
	case "nan":
		record.Set("a", math.NaN())
	case "old-random":
		record.Set("roll", rand.Int())
	case "crypto":
		record.Set("id", cryptorand.Text())
	case "deadlock":
		<-make(chan int)
	case "stray":
		go func() { panic("astray") }()
		time.Sleep(time.Second)
	case "exit":
		log.Fatal("giving up")
	}
}
