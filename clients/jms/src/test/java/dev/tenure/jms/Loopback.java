package dev.tenure.jms;

import java.net.InetAddress;
import java.net.UnknownHostException;
import java.util.concurrent.ThreadLocalRandom;

/** Addresses that tests do not take from each other. */
public final class Loopback {
    private Loopback() {}

    /** A client goes on dialling a server that has gone, and must not reach another test's. */
    public static InetAddress ownHost() throws UnknownHostException {
        return InetAddress.getByAddress(new byte[] {127, octet(), octet(), octet()});
    }

    private static byte octet() {
        return (byte) ThreadLocalRandom.current().nextInt(1, 255);
    }
}
