package dev.tenure.jms;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.tenure.jms.wire.Access;
import dev.tenure.jms.wire.Address;
import dev.tenure.jms.wire.Deadline;
import dev.tenure.jms.wire.Servers;
import dev.tenure.jms.wire.Verdict;
import java.io.IOException;
import java.io.InputStream;
import java.net.URLDecoder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSocketFactory;
import javax.net.ssl.TrustManagerFactory;

/**
 * What a factory's URL says.
 *
 * @param timeout how long a call blocks, in milliseconds
 * @param redelivery what a rollback or a recovery does with the messages
 * @param clientId may be null
 */
record Settings(
        Servers servers,
        Access access,
        long timeout,
        int prefetch,
        Verdict redelivery,
        String clientId,
        AllowedClasses allowedClasses) {

    private static final String SCHEME = "tenure://";
    private static final List<String> OPTIONS = List.of(
            "user",
            "password",
            "tls",
            "caFile",
            "timeout",
            "heartBeat",
            "policy",
            "prefetch",
            "redelivery",
            "clientId",
            "allowedClasses");
    private static final Pattern DURATION = Pattern.compile("(\\d{1,9})(ms|s|m|h|)");
    private static final Map<String, Long> UNITS = Map.of("", 1L, "ms", 1L, "s", 1000L, "m", 60_000L, "h", 3_600_000L);

    /** Refuses what it does not know. No message repeats a part of the URL that may be a password. */
    static Settings parse(String url) {
        String text = url == null ? "" : url.strip();
        require(text.regionMatches(true, 0, SCHEME, 0, SCHEME.length()), "it must start with " + SCHEME);
        String[] parts = text.substring(SCHEME.length()).split("\\?", 2);
        require(!parts[0].contains("@"), "credentials go in the options user and password");
        List<Address> addresses = Arrays.stream(parts[0].replaceFirst("/$", "").split(",", -1))
                .map(Address::parse)
                .toList();
        require(!addresses.contains(null), "the servers must be HOST:PORT, with commas between");
        Map<String, String> options = options(parts.length == 2 ? parts[1] : "");
        int heartBeat = (int) Math.min(Integer.MAX_VALUE, millis(options, "heartBeat", "1s"));
        return new Settings(
                new Servers(addresses, policy(options.getOrDefault("policy", "roundRobin"))::choose),
                new Access(options.get("user"), options.get("password"), tls(options), heartBeat),
                millis(options, "timeout", "60s"),
                prefetch(options.getOrDefault("prefetch", "256")),
                isSecond(options, "redelivery", "immediate", "backoff") ? Verdict.NACK : Verdict.RETRY,
                options.get("clientId"),
                new AllowedClasses(options.getOrDefault("allowedClasses", "")));
    }

    Deadline deadline() {
        return Deadline.in(timeout);
    }

    private static Map<String, String> options(String query) {
        Map<String, String> options = new HashMap<>();
        for (String option : query.isEmpty() ? new String[0] : query.split("&")) {
            String[] pair = option.split("=", 2);
            String which = options.containsKey("password") ? "an option after the password (write & as %26)" : pair[0];
            require(OPTIONS.contains(pair[0]), which + " is not one of " + String.join(", ", OPTIONS));
            require(pair.length == 2, pair[0] + " has no value");
            require(!pair[1].matches("(?s).*%(?!\\p{XDigit}{2}).*"), "in " + pair[0] + ", write % as %25");
            String value = URLDecoder.decode(pair[1].replace("+", "%2B"), UTF_8);
            require(options.put(pair[0], value) == null, pair[0] + " is given twice");
        }
        return options;
    }

    private static long millis(Map<String, String> options, String name, String otherwise) {
        Matcher parts = DURATION.matcher(options.getOrDefault(name, otherwise));
        long millis = parts.matches() ? Long.parseLong(parts.group(1)) * UNITS.get(parts.group(2)) : 0;
        require(millis > 0, name + " must be a duration above zero, such as 500ms, 30s or 5m");
        return millis;
    }

    private static int prefetch(String text) {
        require(
                text.matches("\\d{1,5}") && Integer.parseInt(text) <= Short.MAX_VALUE,
                "prefetch must be from 0 to 32767");
        return Integer.parseInt(text);
    }

    private static boolean isSecond(Map<String, String> options, String name, String first, String second) {
        String value = options.getOrDefault(name, first);
        require(value.equals(first) || value.equals(second), name + " must be " + first + " or " + second);
        return value.equals(second);
    }

    private static LoadBalancingPolicy policy(String name) {
        AtomicInteger turn = new AtomicInteger(ThreadLocalRandom.current().nextInt());
        return switch (name) {
            case "roundRobin" -> servers -> Math.floorMod(turn.getAndIncrement(), servers.size());
            case "random" -> servers -> ThreadLocalRandom.current().nextInt(servers.size());
            case "first" -> servers -> 0;
            default -> ownPolicy(name);
        };
    }

    private static LoadBalancingPolicy ownPolicy(String name) {
        try {
            Class<?> named = Class.forName(name, false, Thread.currentThread().getContextClassLoader());
            return named.asSubclass(LoadBalancingPolicy.class).getConstructor().newInstance();
        } catch (ReflectiveOperationException | ClassCastException e) {
            throw invalid("policy must be roundRobin, random, first or the name of a LoadBalancingPolicy: " + e, e);
        }
    }

    private static SSLSocketFactory tls(Map<String, String> options) {
        String caFile = options.get("caFile");
        if (caFile != null) {
            options.putIfAbsent("tls", "true");
        }
        boolean isOn = isSecond(options, "tls", "false", "true");
        require(isOn || caFile == null, "caFile has no use with tls=false");
        try {
            return !isOn
                    ? null
                    : (caFile == null ? SSLContext.getDefault() : trusting(Path.of(caFile))).getSocketFactory();
        } catch (IOException | GeneralSecurityException e) {
            throw invalid("the certificates to trust cannot be read: " + e, e);
        }
    }

    private static SSLContext trusting(Path caFile) throws IOException, GeneralSecurityException {
        KeyStore store = KeyStore.getInstance(KeyStore.getDefaultType());
        store.load(null, null);
        try (InputStream in = Files.newInputStream(caFile)) {
            for (Certificate certificate :
                    CertificateFactory.getInstance("X.509").generateCertificates(in)) {
                store.setCertificateEntry("ca-" + store.size(), certificate);
            }
        }
        require(store.size() > 0, "caFile has no certificate");
        TrustManagerFactory trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        trust.init(store);
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(null, trust.getTrustManagers(), null);
        return context;
    }

    private static void require(boolean holds, String otherwise) {
        if (!holds) {
            throw invalid(otherwise, null);
        }
    }

    private static IllegalArgumentException invalid(String cause, Exception behind) {
        return new IllegalArgumentException("the URL of the connection factory is not valid: " + cause, behind);
    }
}
