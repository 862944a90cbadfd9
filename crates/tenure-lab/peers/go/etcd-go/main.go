// Counts lock cycles with etcd's concurrency package, each client with a session of its own
// unless SHARE is set:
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
	var session *concurrency.Session
	cycles.Count(os.Args[2:], func(_, name string) cycles.Cycle {
		if session == nil || os.Getenv("SHARE") == "" {
			client := cycles.Must(etcd.New(etcd.Config{Endpoints: strings.Split(os.Args[1], ",")}))
			session = cycles.Must(concurrency.NewSession(client))
		}
		mutex := concurrency.NewMutex(session, name)
		return func() error {
			if err := mutex.Lock(context.Background()); err != nil {
				return err
			}
			return mutex.Unlock(context.Background())
		}
	})
}
