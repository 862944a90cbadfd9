/**
 * The resuming client of docs/reference/protocol.md, on which the provider is built. Not for applications.
 *
 * <p>{@code SessionState} decides, a {@code Link} is one connection, and a {@code Channel} carries
 * one session over as many links as it takes.
 */
package dev.tenure.jms.wire;
