package dev.tenure.jms;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.jms.ConnectionFactory;
import java.io.IOException;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/** Real {@code tenure serve} processes on one SQLite file. */
final class Nodes {
    private static final Duration PATIENCE = Duration.ofSeconds(60);

    /** Each node has a loopback address of its own, so that nothing takes its port while it is down. */
    final List<String> addresses = new ArrayList<>();

    private final Path folder;
    private final Map<String, Process> processes = new ConcurrentHashMap<>();
    /** A node's sentinel outlives it for a moment, and writes to the store. */
    private final List<ProcessHandle> orphans = new ArrayList<>();

    private final Thread atExit = new Thread(() -> processes.values().forEach(Process::destroyForcibly));

    Nodes(Path folder, int count, String config) throws Exception {
        this.folder = folder;
        Files.writeString(folder.resolve("config.toml"), config);
        Runtime.getRuntime().addShutdownHook(atExit);
        for (int node = 0; node < count; node++) {
            InetAddress host = Loopback.ownHost();
            try (ServerSocket probe = new ServerSocket(0, 1, host)) {
                addresses.add(host.getHostAddress() + ":" + probe.getLocalPort());
            }
        }
    }

    static void await(String what, Callable<Boolean> condition) throws Exception {
        for (long start = System.nanoTime(); !condition.call(); Thread.sleep(10)) {
            assertTrue(System.nanoTime() - start < PATIENCE.toNanos(), "gave up waiting until " + what);
        }
    }

    Nodes startAll() throws Exception {
        for (String address : addresses) {
            start(address);
        }
        return this;
    }

    void start(String address) throws Exception {
        Path log = folder.resolve(label(address) + ".log");
        Process process = tenure("serve", "--id", label(address), "--stomp", address, "--http", host(address) + ":0")
                .redirectErrorStream(true)
                .redirectOutput(ProcessBuilder.Redirect.appendTo(log.toFile()))
                .start();
        processes.put(address, process);
        await(address + " listens", () -> {
            assertTrue(process.isAlive(), Files.readString(log));
            try (Socket probe = RawStomp.dial(address)) {
                return probe.isConnected();
            } catch (IOException e) {
                return false;
            }
        });
    }

    void kill(String address) throws InterruptedException {
        Process node = processes.remove(address);
        node.descendants().forEach(orphans::add);
        node.destroyForcibly().waitFor();
    }

    /** Waits until every node is listed and the default group has a failover node, and returns its owner. */
    String settledOwner() throws Exception {
        Map<String, String> seen = new HashMap<>();
        await("the cluster is whole", () -> {
            seen.clear();
            seen.putAll(RawStomp.greeting(addresses.get(0)));
            return seen.containsKey("tenure-owner")
                    && seen.containsKey("tenure-failover")
                    && seen.get("tenure-servers").split(",").length == addresses.size();
        });
        return seen.get("tenure-owner");
    }

    String url(String options) {
        return "tenure://" + String.join(",", addresses) + "?" + options;
    }

    ConnectionFactory factory(String options) {
        return new TenureConnectionFactory(url(options));
    }

    /** Runs {@code tenure} to its end, and returns what it printed. */
    String run(String input, String... arguments) throws Exception {
        return output(tenure(arguments), input);
    }

    static String output(ProcessBuilder command, String input) throws Exception {
        Process process = command.redirectError(ProcessBuilder.Redirect.INHERIT).start();
        try {
            try (OutputStream in = process.getOutputStream()) {
                in.write(input.getBytes(UTF_8));
            }
            assertTrue(process.waitFor(PATIENCE.toSeconds(), TimeUnit.SECONDS), command.command() + " has not ended");
            assertEquals(0, process.exitValue(), command.command().toString());
            return new String(process.getInputStream().readAllBytes(), UTF_8);
        } finally {
            process.destroyForcibly();
        }
    }

    void stop() throws Exception {
        for (String address : processes.keySet()) {
            kill(address);
        }
        await(
                "the sentinels have ended",
                () -> orphans.stream().allMatch(it -> it.info().command().isEmpty()));
        Runtime.getRuntime().removeShutdownHook(atExit);
    }

    static String host(String address) {
        return address.substring(0, address.indexOf(':'));
    }

    private String label(String address) {
        return "node" + addresses.indexOf(address);
    }

    private ProcessBuilder tenure(String... arguments) {
        Path binary = Path.of(System.getProperty("tenure.test.binary", "../../target/debug/tenure"));
        assertTrue(Files.isExecutable(binary), binary + " is missing: run `cargo build`, or pass -Dtenure.binary=PATH");
        ProcessBuilder command = new ProcessBuilder(Stream.concat(Stream.of(binary.toString()), Stream.of(arguments))
                .toList());
        command.environment().keySet().removeIf(name -> name.startsWith("TENURE_"));
        command.environment().put("TENURE_STORE", "sqlite:" + folder.resolve("store.db"));
        command.environment().put("TENURE_CONFIG", folder.resolve("config.toml").toString());
        return command;
    }
}
