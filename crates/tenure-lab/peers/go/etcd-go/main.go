// Counts lock cycles with etcd's concurrency package, each client with a connection of its own:
//
//	etcd-go HOSTS CLIENTS NAMES WARM_UP_MS ROUND_MS ROUNDS
package main

import (
	"context"
	"os"
	"strings"

	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"peers/cycles"
)

func main() {
	cycles.Count(os.Args[2:], func(_, name string) cycles.Cycle {
		client := cycles.Must(etcd.New(etcd.Config{Endpoints: strings.Split(os.Args[1], ",")}))
		mutex := concurrency.NewMutex(cycles.Must(concurrency.NewSession(client)), name)
		return func() error {
			if err := mutex.Lock(context.Background()); err != nil {
				return err
			}
			return mutex.Unlock(context.Background())
		}
	})
}
