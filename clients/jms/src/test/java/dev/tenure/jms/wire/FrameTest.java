package dev.tenure.jms.wire;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.net.ProtocolException;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class FrameTest {
    private static FrameReader reader(byte[] bytes, int piece) {
        InputStream in = new ByteArrayInputStream(bytes);
        return new FrameReader((into, offset, length) -> in.read(into, offset, Math.min(piece, length)));
    }

    @ParameterizedTest
    @ValueSource(ints = {1, 7, 100_000})
    void framesSurviveAnySplitting(int piece) throws IOException {
        byte[] binary = new byte[70_000];
        new Random(1).nextBytes(binary);
        byte[] text = "é".repeat(40_000).getBytes(UTF_8);
        String awkward = "a:b\\c\r\nreceipt:1 é";
        ByteArrayOutputStream wire = new ByteArrayOutputStream();
        wire.writeBytes(new FrameBuilder("SEND").header(awkward, awkward).end(binary));
        wire.writeBytes("\r\n".getBytes(UTF_8));
        wire.writeBytes(new FrameBuilder("SEND").endWithText(text));
        FrameReader reader = reader(wire.toByteArray(), piece);
        Frame first = reader.next();
        assertEquals(
                List.of(new Frame.Header(awkward, awkward), new Frame.Header("content-length", "70000")),
                first.headers());
        assertArrayEquals(binary, first.body());
        assertNull(reader.next());
        assertArrayEquals(text, reader.next().body());
        assertThrows(EOFException.class, reader::next);
    }

    @Test
    void whatIsMalformedOrEndlessIsRefused() {
        for (String text : List.of(
                "HTTP/1.1 400 Bad Request\r\nno colon\r\n\r\n",
                "MESSAGE\na:\\t\n\n\0",
                "MESSAGE\na:\\\n\n\0",
                "MESSAGE\ncontent-length:-1\n\n\0",
                "MESSAGE\ncontent-length:2000000000\n\n\0",
                "MESSAGE\ncontent-length:1\n\nab\0",
                "MESSAGE\n" + "a:b\n".repeat(100_000),
                "MESSAGE\n\n" + "a".repeat(9 << 20))) {
            assertThrows(ProtocolException.class, reader(text.getBytes(UTF_8), 1 << 16)::next);
        }
    }
}
