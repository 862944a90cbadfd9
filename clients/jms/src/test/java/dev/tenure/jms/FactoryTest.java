package dev.tenure.jms;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.JMSException;
import jakarta.jms.JMSRuntimeException;
import jakarta.jms.JMSSecurityException;
import jakarta.jms.Session;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class FactoryTest {
    /** Always chooses the last. */
    public static final class Last implements LoadBalancingPolicy {
        static final List<List<String>> OFFERS = new CopyOnWriteArrayList<>();

        @Override
        public int choose(List<String> servers) {
            OFFERS.add(servers);
            return servers.size() - 1;
        }
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            tcp://a:61616                           | must start with tenure://
            tenure://                               | HOST:PORT
            tenure://a:1,                           | HOST:PORT
            tenure://a:65536                        | HOST:PORT
            tenure://me:secret@a:1                  | options user and password
            tenure://a?timout=1s                    | timout is not one of
            tenure://a?password=x&secret            | write & as %26
            tenure://a?password=secret%             | write % as %25
            tenure://a?timeout=0                    | above zero
            tenure://a?timeout=1s&timeout=2s        | given twice
            tenure://a?prefetch=32768               | from 0 to 32767
            tenure://a?tls=yes                      | false or true
            tenure://a?tls=false&caFile=ca.pem      | no use with tls=false
            tenure://a?caFile=missing.pem           | cannot be read
            tenure://a?policy=java.lang.String      | LoadBalancingPolicy
            """)
    void aBadUrlIsRefusedWithItsCauseAndWithoutItsPassword(String url, String cause) {
        String message = assertThrows(IllegalArgumentException.class, () -> new TenureConnectionFactory(url))
                .getMessage();
        assertTrue(message.contains(cause) && !message.contains("secret"), message);
    }

    @Test
    void aUrlIsReadAsPeopleTypeIt() {
        Settings settings =
                Settings.parse(" tenure://a, [::1]:7/?user=me&password=a+b%26=c&timeout=2m&heartBeat=250\n");
        assertEquals(
                List.of("me", "a+b&=c", 120_000L, 250),
                List.of(
                        settings.access().user(),
                        settings.access().password(),
                        settings.timeout(),
                        settings.access().heartBeat()));
    }

    @Test
    void xaIsRefused() {
        TenureConnectionFactory factory = new TenureConnectionFactory("tenure://a");
        assertTrue(assertThrows(JMSException.class, factory::createXAConnection)
                .getMessage()
                .contains("does not support XA"));
        assertThrows(JMSRuntimeException.class, factory::createXAContext);
    }

    @Test
    void withNoNodeUpAConnectionTimesOutAndNamesTheCause(@TempDir Path folder) throws Exception {
        Nodes nodes = new Nodes(folder, 2, "");
        ConnectionFactory factory = nodes.factory("timeout=1s&policy=" + Last.class.getName());
        JMSException failure = assertThrows(JMSException.class, factory::createConnection);
        assertEquals("timed-out", failure.getErrorCode());
        assertTrue(failure.getMessage().contains("Connection refused"), failure.getMessage());
        assertEquals(List.of(nodes.addresses), Last.OFFERS);
        nodes.stop();
    }

    @Test
    void credentialsRightsAndCertificatesAreChecked(@TempDir Path folder) throws Exception {
        Path certificate = folder.resolve("certificate.pem");
        Path key = folder.resolve("key.pem");
        Nodes nodes = new Nodes(folder, 2, """
                [stomp]
                certificate = '%1$s'
                ca = '%1$s'
                key = '%2$s'
                [stomp.user.billing]
                password = 'a:rather-long+pass&word'
                send = ['/queue/bills']
                receive = ['/queue/bills']
                """.formatted(certificate, key));
        String named = nodes.addresses.get(0);
        String unnamed = nodes.addresses.get(1);
        Nodes.output(
                new ProcessBuilder(
                        "openssl",
                        "req",
                        "-x509",
                        "-newkey",
                        "ec",
                        "-pkeyopt",
                        "ec_paramgen_curve:P-256",
                        "-nodes",
                        "-subj",
                        "/CN=test",
                        "-addext",
                        "subjectAltName=IP:" + Nodes.host(named),
                        "-addext",
                        "basicConstraints=CA:FALSE",
                        "-keyout",
                        key.toString(),
                        "-out",
                        certificate.toString()),
                "");
        String options = "?user=billing&password=a:rather-long+pass%26word&clientId=one&";
        try {
            nodes.start(unnamed);
            assertRefused(
                    "certificate",
                    new TenureConnectionFactory("tenure://" + unnamed + options + "caFile=" + certificate)
                            ::createConnection);
            nodes.kill(unnamed);
            nodes.start(named);
            assertRefused(
                    "certificate",
                    new TenureConnectionFactory("tenure://" + named + options + "tls=true")::createConnection);
            ConnectionFactory factory =
                    new TenureConnectionFactory("tenure://" + named + options + "caFile=" + certificate);
            assertRefused("credentials", () -> factory.createConnection("billing", "wrong"));
            assertRefused("credentials", () -> factory.createConnection("billing", "a\nb:c"));
            try (Connection connection = factory.createConnection()) {
                Session session = connection.createSession();
                connection.start();
                assertRefused("forbidden", () -> OnOneNode.send(session, session.createQueue("other"), "a"));
                assertRefused("forbidden", () -> session.createConsumer(session.createQueue("other")));
                OnOneNode.send(session, session.createQueue("bills"), "a");
                OnOneNode.expect(session.createConsumer(session.createQueue("bills")), "a");
            }
        } finally {
            nodes.stop();
        }
    }

    private static void assertRefused(String code, Executable call) {
        assertEquals(code, assertThrows(JMSSecurityException.class, call).getErrorCode());
    }
}
