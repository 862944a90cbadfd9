// The benchmark's RabbitMQ client. It sends messages to a new quorum queue with publisher confirms,
// receives and acknowledges them, and prints the seconds that each half took.
package main

import (
	"crypto/rand"
	"flag"
	"fmt"
	"log"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var (
	address  = flag.String("address", "", "the server")
	count    = flag.Int("count", 1, "how many messages")
	size     = flag.Int("size", 256, "the bytes in each")
	inFlight = flag.Int("in-flight", 1, "the most that are unconfirmed, or unacknowledged")
)

func main() {
	flag.Parse()
	connection, err := amqp.Dial("amqp://" + *address)
	check(err)
	channel, err := connection.Channel()
	check(err)
	queue := fmt.Sprint("bench", time.Now().UnixNano())
	_, err = channel.QueueDeclare(queue, true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	check(err)
	fmt.Println(send(channel, queue).Seconds(), receive(channel, queue).Seconds())
	_, err = channel.QueueDelete(queue, false, false, false)
	check(err)
	check(connection.Close())
}

func send(channel *amqp.Channel, queue string) time.Duration {
	check(channel.Confirm(false))
	confirms := channel.NotifyPublish(make(chan amqp.Confirmation, *inFlight))
	message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: make([]byte, *size)}
	rand.Read(message.Body)
	start := time.Now()
	for sent, confirmed := 0, 0; confirmed < *count; {
		if sent < *count && sent-confirmed < *inFlight {
			check(channel.Publish("", queue, false, false, message))
			sent++
		} else if (<-confirms).Ack {
			confirmed++
		} else {
			log.Fatal("a message was not confirmed")
		}
	}
	return time.Since(start)
}

// One acknowledgement covers a quarter of the prefetch, which is RabbitMQ's quickest way.
func receive(channel *amqp.Channel, queue string) time.Duration {
	check(channel.Qos(*inFlight, 0, false))
	start := time.Now()
	deliveries, err := channel.Consume(queue, "", false, false, false, false, nil)
	check(err)
	for received := 1; received <= *count; received++ {
		delivery, isOpen := <-deliveries
		if !isOpen {
			log.Fatal("the consumer was closed")
		}
		if received%max(*inFlight/4, 1) == 0 || received == *count {
			check(delivery.Ack(true))
		}
	}
	return time.Since(start)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
