// Package cycles counts how often clients take and release locks.
package cycles

import (
	"fmt"
	"log"
	"os"
	"strconv"
	"sync/atomic"
	"time"
)

// Cycle takes a lock and releases it.
type Cycle func() error

// Count prints the cycles a second of each round. The arguments are
// CLIENTS NAMES WARM_UP_MS ROUND_MS ROUNDS.
func Count(arguments []string, connect func(id, name string) Cycle) {
	clients, names := Must(strconv.Atoi(arguments[0])), Must(strconv.Atoi(arguments[1]))
	var done atomic.Int64
	for index := range clients {
		cycle := connect(strconv.Itoa(index), fmt.Sprintf("cycles-%d-%d", os.Getpid(), index%names))
		go func() {
			for {
				if err := cycle(); err != nil {
					log.Fatal(err)
				}
				done.Add(1)
			}
		}()
	}
	time.Sleep(Milliseconds(arguments[2]))
	for range Must(strconv.Atoi(arguments[4])) {
		before, start := done.Load(), time.Now()
		time.Sleep(Milliseconds(arguments[3]))
		fmt.Println(float64(done.Load()-before) / time.Since(start).Seconds())
	}
}

// Milliseconds reads an argument.
func Milliseconds(text string) time.Duration {
	return time.Duration(Must(strconv.Atoi(text))) * time.Millisecond
}

// Must ends the program on an error.
func Must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
