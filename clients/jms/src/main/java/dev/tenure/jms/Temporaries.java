package dev.tenure.jms;

import dev.tenure.jms.wire.Operation;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.TemporaryTopic;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;

/**
 * A connection's temporary destinations. A queue lasts as long as the connection's own channel. A
 * topic is only a name that nobody can guess, since the broker keeps nothing for a topic without subscribers.
 */
final class Temporaries {
    private final TenureConnection connection;
    private final Set<Place> live = ConcurrentHashMap.newKeySet();

    Temporaries(TenureConnection connection) {
        this.connection = connection;
    }

    TemporaryQueue createQueue() throws JMSException {
        Place.TemporaryQueuePlace queue =
                new Place.TemporaryQueuePlace(UUID.randomUUID().toString());
        connection.ownChannel().call(Operation.create(queue.address), connection.settings.deadline());
        return keep(queue);
    }

    TemporaryTopic createTopic() throws JMSException {
        return keep(new Place.TemporaryTopicPlace(Place.TEMPORARY_TOPIC + UUID.randomUUID()));
    }

    void checkReadable(Place place) throws InvalidDestinationException {
        if (place.isTemporary() && !live.contains(place)) {
            throw new InvalidDestinationException(place + " is deleted, or belongs to another connection");
        }
    }

    void checkWritable(Place place) throws InvalidDestinationException {
        if (place.maker != null && !place.maker.temporaries.live.contains(place)) {
            throw new InvalidDestinationException(place + " is deleted");
        }
    }

    void delete(Place place) throws JMSException {
        Errors.checkState(!connection.hasConsumerOf(place), place + " still has a consumer");
        if (live.contains(place) && place instanceof TemporaryQueue) {
            connection.ownChannel().call(Operation.delete(place.address), connection.settings.deadline());
        }
        live.remove(place);
    }

    void forget() {
        live.clear();
    }

    private <T extends Place> T keep(T place) {
        place.maker = connection;
        live.add(place);
        return place;
    }
}
