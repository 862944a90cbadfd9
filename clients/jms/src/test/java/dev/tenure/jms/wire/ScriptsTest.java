package dev.tenure.jms.wire;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assertions.fail;

import jakarta.jms.JMSException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Runs the scripts that the Rust client runs too. Their README has the notation. */
class ScriptsTest {
    private final Map<String, ScriptedServer> servers = new LinkedHashMap<>();
    private ScriptedProgram program;
    private FutureTask<String> call;
    private boolean isTransacted;
    private String sessionId;

    static List<Path> scripts() throws IOException {
        try (Stream<Path> files = Files.list(Path.of("../scripts"))) {
            return files.filter(file -> file.toString().endsWith(".script"))
                    .sorted()
                    .toList();
        }
    }

    @ParameterizedTest
    @MethodSource("scripts")
    void plays(Path script) throws IOException {
        for (String name : List.of("a", "b", "c")) {
            servers.put(name, new ScriptedServer());
        }
        List<String> lines = Files.readAllLines(script);
        isTransacted = lines.contains("call commit");
        for (int at = 0; at < lines.size(); at++) {
            String[] parts = lines.get(at).strip().split(" \\| ", 2);
            try {
                if (!parts[0].isEmpty() && !parts[0].startsWith("#")) {
                    play(List.of(parts[0].split(" +")), parts.length == 2 ? parts[1].replace("\\n", "\n") : null);
                }
            } catch (Exception | AssertionError e) {
                fail(script.getFileName() + ":" + (at + 1) + ": " + lines.get(at) + ": " + e, e);
            }
        }
    }

    @AfterEach
    void end() throws Exception {
        for (ScriptedServer server : servers.values()) {
            server.finish();
        }
        try {
            call.get();
        } catch (ExecutionException e) {
            // A script may end during a call.
        }
        program.close();
        for (ScriptedServer server : servers.values()) {
            server.close();
        }
    }

    private void play(List<String> words, String body) throws Exception {
        List<String> rest = words.subList(1, words.size());
        switch (words.get(0)) {
            case "start" -> program = new ScriptedProgram(url(rest), isTransacted);
            case "call" -> {
                call = new FutureTask<>(() -> program.call(rest));
                new Thread(call, "scripted-call").start();
            }
            case "returns" -> assertEquals(String.join(" ", rest), result(ScriptedServer.PATIENCE_MILLIS));
            case "fails" -> {
                Throwable cause = assertThrows(ExecutionException.class, () -> result(ScriptedServer.PATIENCE_MILLIS))
                        .getCause();
                assertEquals(
                        rest.get(0), assertInstanceOf(JMSException.class, cause).getErrorCode());
            }
            case "blocks" -> assertThrows(TimeoutException.class, () -> result(ScriptedServer.MOMENT_MILLIS));
            default -> serve(servers.get(words.get(0)), rest.get(0), rest.subList(1, rest.size()), body);
        }
    }

    private String result(int millis) throws Exception {
        return call.get(millis, TimeUnit.MILLISECONDS);
    }

    private String url(List<String> words) {
        Map<String, String> names =
                Map.of("timeout", "timeout", "heart-beat", "heartBeat", "login", "user", "passcode", "password");
        StringBuilder url = new StringBuilder("tenure://");
        url.append(
                words.stream().filter(servers::containsKey).map(this::address).collect(Collectors.joining(",")));
        url.append("?policy=first");
        options(words)
                .forEach((name, value) ->
                        url.append('&').append(names.get(name)).append('=').append(value));
        return url.toString();
    }

    private void serve(ScriptedServer server, String verb, List<String> rest, String body) throws Exception {
        switch (verb) {
            case "accepts" -> {
                check(server.accept(), "CONNECT", List.of("tenure-protocol:1", "tenure-group:default"), null);
                String beat = options(rest).getOrDefault("heart-beat", "0");
                FrameBuilder answer =
                        new FrameBuilder("CONNECTED").header("version", "1.2").header("tenure-protocol", 1);
                server.send(withServers(answer.header("heart-beat", beat + "," + beat), rest)
                        .end());
            }
            case "answers" -> check(server.accept(), "CONNECT", rest, null);
            case "<-" -> expect(server, rest.get(0), rest.subList(1, rest.size()), body);
            case "->" -> server.send(frame(rest.get(0), rest.subList(1, rest.size()), body == null ? "" : body));
            case "cuts" -> server.cut();
            case "is-left" -> server.awaitEnd();
            case "stops" -> server.stop();
            case "is-not-dialled" -> server.expectNoConnection();
            default -> fail("no such line");
        }
    }

    private void expect(ScriptedServer server, String what, List<String> rest, String body) throws IOException {
        switch (what) {
            case "credit" -> server.awaitCredit();
            case "heart-beat" -> server.awaitHeartBeat();
            case "nothing" -> server.expectNothing();
            case "open" -> checkOpening(server.next(), options(rest));
            default -> check(server.next(), what, rest, body);
        }
    }

    private void checkOpening(Frame frame, Map<String, String> options) {
        check(frame, "SEND", List.of("destination:/tenure/open"), null);
        for (String name : List.of("attempt", "heard", "sent")) {
            assertEquals(options.get(name), frame.header("tenure-" + name), name);
        }
        List<String> claims =
                list(options.get("held")).map(ack -> "1 " + ack).sorted().toList();
        assertEquals(claims, new String(frame.body(), UTF_8).lines().sorted().toList());
        sessionId = sessionId == null ? frame.header("tenure-session") : sessionId;
        assertTrue(sessionId.matches("[0-9a-f]{32}"), sessionId);
        assertEquals(sessionId, frame.header("tenure-session"));
    }

    private static void check(Frame frame, String command, List<String> headers, String body) {
        assertEquals(command, frame.command(), frame.toString());
        for (String header : headers) {
            String[] pair = header.split(":", 2);
            String value = pair[0].equals("id") ? pair[1].replace(',', ' ') : pair[1];
            assertEquals(value.equals("!") ? null : value, frame.header(pair[0]), pair[0]);
        }
        if (body != null) {
            assertEquals(body, new String(frame.body(), UTF_8));
        }
    }

    private byte[] frame(String what, List<String> rest, String body) {
        FrameBuilder notice =
                new FrameBuilder("MESSAGE").header("subscription", "tenure").header("tenure-notice", what);
        Map<String, String> options = options(rest);
        return switch (what) {
            case "opened" ->
                notice.header("tenure-token", options.getOrDefault("token", "7"))
                        .end(list(options.get("revoked"))
                                .map(ack -> ack + "\n")
                                .collect(Collectors.joining())
                                .getBytes(UTF_8));
            case "servers" -> withServers(notice, rest).end();
            case "message" -> message(rest.get(0), body.getBytes(UTF_8));
            default -> {
                FrameBuilder frame = new FrameBuilder(what);
                rest.stream().map(header -> header.split(":", 2)).forEach(pair -> frame.header(pair[0], pair[1]));
                yield frame.endWithText(body.getBytes(UTF_8));
            }
        };
    }

    private static byte[] message(String ack, byte[] body) {
        int last = ack.lastIndexOf('-');
        return new FrameBuilder("MESSAGE")
                .header("subscription", 1)
                .header("message-id", ack.substring(0, last))
                .header("ack", ack)
                .header("JMSXDeliveryCount", Long.parseLong(ack.substring(last + 1)) + 1)
                .header("timestamp", 1)
                .header("tenure-token", 7)
                .header("tenure-size", body.length + 1)
                .endWithText(body);
    }

    private FrameBuilder withServers(FrameBuilder frame, List<String> words) {
        return frame.header(
                        "tenure-servers",
                        servers.keySet().stream().map(this::address).collect(Collectors.joining(",")))
                .header("tenure-owner", address(options(words).get("owner")))
                .header("tenure-failover", address(options(words).get("failover")));
    }

    private String address(String name) {
        return name == null ? null : servers.get(name).address();
    }

    private static Stream<String> list(String items) {
        return items == null ? Stream.empty() : Stream.of(items.split(","));
    }

    private static Map<String, String> options(List<String> words) {
        return words.stream()
                .map(word -> word.split("=", 2))
                .filter(pair -> pair.length == 2)
                .collect(Collectors.toMap(pair -> pair[0], pair -> pair[1]));
    }
}
