package dev.tenure.jms.wire;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.ToIntFunction;
import java.util.stream.Stream;

/** The nodes that a factory knows of, which its connections keep current. */
public final class Servers {
    private final List<Address> configured;
    private final ToIntFunction<List<String>> policy;
    /** Each group's owner and failover node. */
    private final Map<String, List<Address>> seats = new HashMap<>();

    private List<Address> latest = List.of();

    /** {@code policy} gives the index of a session's first choice. */
    public Servers(List<Address> configured, ToIntFunction<List<String>> policy) {
        this.configured = List.copyOf(configured);
        this.policy = policy;
    }

    synchronized void learn(String group, Frame frame) {
        String all = frame.header("tenure-servers");
        latest = addresses(Arrays.stream(all == null ? new String[0] : all.split(",")));
        seats.put(group, addresses(Stream.of(frame.header("tenure-owner"), frame.header("tenure-failover"))));
    }

    /** Offers the policy the nodes that are up, the configured ones first and in their order. */
    synchronized Address choose() {
        Set<Address> offered = new LinkedHashSet<>(configured);
        if (!latest.isEmpty()) {
            offered.retainAll(latest);
            offered.addAll(latest);
        }
        List<Address> list = List.copyOf(offered);
        return list.get(Math.floorMod(
                policy.applyAsInt(list.stream().map(Address::toString).toList()), list.size()));
    }

    /** Where to look after a failure. {@code failed} may be null. */
    synchronized List<Address> inOrder(String group, Address failed) {
        Set<Address> order = new LinkedHashSet<>(seats.getOrDefault(group, List.of()));
        order.addAll(latest);
        order.addAll(configured);
        if (order.remove(failed)) {
            order.add(failed);
        }
        return new ArrayList<>(order);
    }

    private static List<Address> addresses(Stream<String> texts) {
        return texts.map(Address::parse).filter(Objects::nonNull).toList();
    }
}
