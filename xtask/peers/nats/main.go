// The benchmark's NATS client. It sends messages to a new JetStream stream on disk, receives and
// acknowledges them, and prints the seconds that each half took.
package main

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const name = "bench"

var (
	address  = flag.String("address", "", "the server")
	count    = flag.Int("count", 1, "how many messages")
	size     = flag.Int("size", 256, "the bytes in each")
	inFlight = flag.Int("in-flight", 1, "the most that are unconfirmed, or unacknowledged")
	forever  = context.Background()
)

func main() {
	flag.Parse()
	connection := must(nats.Connect(*address))
	streams := must(jetstream.New(connection))
	stream := must(streams.CreateStream(forever, jetstream.StreamConfig{Name: name, Storage: jetstream.FileStorage}))
	fmt.Println(send(streams).Seconds(), receive(stream).Seconds())
	check(streams.DeleteStream(forever, name))
	connection.Close()
}

func send(streams jetstream.JetStream) time.Duration {
	body := make([]byte, *size)
	rand.Read(body)
	must(rand.Read(body))
	pending := make(chan jetstream.PubAckFuture, *inFlight)
	start := time.Now()
	for sent, confirmed := 0, 0; confirmed < *count; {
		if sent < *count && sent-confirmed < *inFlight {
			pending <- must(streams.PublishAsync(name, body))
			sent++
			continue
		}
		oldest := <-pending
		select {
		case <-oldest.Ok():
			confirmed++
		case err := <-oldest.Err():
			log.Fatal(err)
		}
	}
	return time.Since(start)
}

// One acknowledgement covers a quarter of the prefetch, which is JetStream's quickest way.
func receive(stream jetstream.Stream) time.Duration {
	start := time.Now()
	config := jetstream.ConsumerConfig{Durable: name, AckPolicy: jetstream.AckAllPolicy, MaxAckPending: *inFlight}
	messages := must(must(stream.CreateConsumer(forever, config)).Messages(jetstream.PullMaxMessages(*inFlight)))
	defer messages.Stop()
	for received := 1; received <= *count; received++ {
		message := must(messages.Next())
		if received == *count {
			check(message.DoubleAck(forever))
		} else if received%max(*inFlight/4, 1) == 0 {
			check(message.Ack())
		}
	}
	return time.Since(start)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
