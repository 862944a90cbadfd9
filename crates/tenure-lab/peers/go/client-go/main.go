// Uses Leases as client-go's leader election does:
//
//	client-go elect KUBECONFIG NAMESPACE NAME ID LEASE_MS
//	client-go cycles KUBECONFIG NAMESPACE CLIENTS NAMES WARM_UP_MS ROUND_MS ROUNDS
//
// The elector prints "leader" and "follower" as it changes and "sees ID" for each new holder, and
// obeys the lines "resign" and "join".
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"peers/cycles"
)

// Far below the usual two seconds, which would make a contended lock a measure of sleeping.
const contendedRetry = 10 * time.Millisecond

func main() {
	switch os.Args[1] {
	case "elect":
		obey(connect(os.Args[5], os.Args[4]), cycles.Milliseconds(os.Args[6]))
	case "cycles":
		cycles.Count(os.Args[4:], func(id, name string) cycles.Cycle {
			lock := connect(id, name)
			return func() error { return cycle(lock) }
		})
	default:
		log.Fatalf("no mode %q", os.Args[1])
	}
}

func connect(id, name string) *resourcelock.LeaseLock {
	config := cycles.Must(clientcmd.BuildConfigFromFlags("", os.Args[2]))
	// No rate limit, and a dialer of its own so that clients do not share a connection.
	config.QPS, config.Dial = -1, (&net.Dialer{}).DialContext
	return &resourcelock.LeaseLock{
		LeaseMeta:  meta.ObjectMeta{Namespace: os.Args[3], Name: name},
		Client:     cycles.Must(coordination.NewForConfig(config)),
		LockConfig: resourcelock.ResourceLockConfig{Identity: id},
	}
}

func obey(lock *resourcelock.LeaseLock, lease time.Duration) {
	resign := join(lock, lease)
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		switch orders.Text() {
		case "resign":
			resign()
			fmt.Println("resigned")
		case "join":
			resign = join(lock, lease)
		default:
			log.Fatalf("no order %q", orders.Text())
		}
	}
}

// join stands for election, and again after each loss, until the returned function is called.
func join(lock *resourcelock.LeaseLock, lease time.Duration) func() {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	config := leaderelection.LeaderElectionConfig{
		Lock: lock,
		// The proportions of the usual 15, 10 and 2 seconds.
		LeaseDuration:   lease,
		RenewDeadline:   lease * 10 / 15,
		RetryPeriod:     lease * 2 / 15,
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(leading context.Context) {
				fmt.Println("leader")
				<-leading.Done()
				fmt.Println("follower")
			},
			OnStoppedLeading: func() {},
			OnNewLeader:      func(id string) { fmt.Println("sees", id) },
		},
	}
	fmt.Println("joined")
	go func() {
		defer close(ended)
		for ctx.Err() == nil {
			leaderelection.RunOrDie(ctx, config)
		}
	}()
	return func() {
		cancel()
		<-ended
	}
}

// cycle sends what an elector sends to acquire and to release, without the renewal that it would
// begin in between.
func cycle(lock *resourcelock.LeaseLock) error {
	ctx := context.Background()
	for {
		acquired, err := tryAcquire(ctx, lock)
		if acquired {
			break
		}
		if err != nil && !errors.IsConflict(err) && !errors.IsAlreadyExists(err) {
			return err
		}
		time.Sleep(wait.Jitter(contendedRetry, leaderelection.JitterFactor))
	}
	held, _, err := lock.Get(ctx)
	if err != nil {
		return err
	}
	return lock.Update(ctx, record("", 1, held.LeaderTransitions))
}

func tryAcquire(ctx context.Context, lock *resourcelock.LeaseLock) (bool, error) {
	found, _, err := lock.Get(ctx)
	switch {
	case errors.IsNotFound(err):
		err = lock.Create(ctx, record(lock.Identity(), 15, 0))
	case err != nil || found.HolderIdentity != "":
		return false, err
	default:
		err = lock.Update(ctx, record(lock.Identity(), 15, found.LeaderTransitions+1))
	}
	return err == nil, err
}

func record(holder string, seconds, transitions int) resourcelock.LeaderElectionRecord {
	now := meta.Now()
	return resourcelock.LeaderElectionRecord{
		HolderIdentity:       holder,
		LeaseDurationSeconds: seconds,
		AcquireTime:          now,
		RenewTime:            now,
		LeaderTransitions:    transitions,
	}
}
