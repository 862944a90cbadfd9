package dev.tenure.jms;

import java.util.List;

/**
 * Chooses the node that a session tries first. Name a public class with a constructor without
 * arguments in the URL's {@code policy} option. After a failure the cluster's own order applies.
 */
public interface LoadBalancingPolicy {
    /**
     * Chooses a node. A factory makes one such call at a time.
     *
     * @param servers the nodes that are known to be up, as {@code host:port}; never empty
     * @return an index into {@code servers}
     */
    int choose(List<String> servers);
}
