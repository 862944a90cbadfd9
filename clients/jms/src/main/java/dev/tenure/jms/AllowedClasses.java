package dev.tenure.jms;

import jakarta.jms.MessageFormatException;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.ObjectInputFilter;
import java.io.ObjectInputStream;
import java.io.ObjectStreamClass;
import java.io.Serializable;
import java.util.Map;
import java.util.Set;

/** The classes that an {@code ObjectMessage} may be made of. */
final class AllowedClasses {
    /** For an object that this program has put in the message itself. */
    static final AllowedClasses ALL = new AllowedClasses("*");

    private static final int DEPTH = 100;
    /** Values, their superclasses, and the types of the arrays within collections. */
    private static final Set<Class<?>> HARMLESS = Set.of(
            String.class,
            Boolean.class,
            Character.class,
            Byte.class,
            Short.class,
            Integer.class,
            Long.class,
            Float.class,
            Double.class,
            Number.class,
            Enum.class,
            Object.class,
            Map.Entry.class);

    private final ObjectInputFilter listed;

    /** {@code patterns} are those of {@link ObjectInputFilter.Config#createFilter}, with commas or semicolons. */
    AllowedClasses(String patterns) {
        listed =
                ObjectInputFilter.Config.createFilter(patterns.replace(',', ';').replace(" ", "") + ";!*");
    }

    Serializable read(byte[] body) throws MessageFormatException {
        StringBuilder refusal = new StringBuilder();
        try (ObjectInputStream in = new ApplicationStream(body)) {
            ObjectInputFilter own = info -> check(info, body.length, refusal);
            in.setObjectInputFilter(ObjectInputFilter.merge(own, in.getObjectInputFilter()));
            return (Serializable) in.readObject();
        } catch (IOException | ClassNotFoundException | RuntimeException e) {
            String cause = refusal.isEmpty() ? e.toString() : refusal.toString();
            throw Errors.causedBy(new MessageFormatException("the object cannot be deserialised: " + cause), e);
        }
    }

    private ObjectInputFilter.Status check(ObjectInputFilter.FilterInfo info, int bytes, StringBuilder refusal) {
        Class<?> type = info.serialClass();
        while (type != null && type.isArray()) {
            type = type.getComponentType();
        }
        // A hash table has a few slots for each entry, and an entry takes at least a byte.
        if (this != ALL && (info.depth() > DEPTH || info.arrayLength() > 1024 + 4L * bytes)) {
            refusal.append("it is nested too deeply, or claims an array larger than the message");
            return ObjectInputFilter.Status.REJECTED;
        } else if (type == null
                || type.isPrimitive()
                || HARMLESS.contains(type)
                || listed.checkInput(info) == ObjectInputFilter.Status.ALLOWED) {
            return ObjectInputFilter.Status.ALLOWED;
        }
        refusal.append(type.getName()).append(" is not in the URL's allowedClasses");
        return ObjectInputFilter.Status.REJECTED;
    }

    /** Finds classes as the application does, which in a container is not as this library does. */
    private static final class ApplicationStream extends ObjectInputStream {
        ApplicationStream(byte[] body) throws IOException {
            super(new ByteArrayInputStream(body));
        }

        @Override
        protected Class<?> resolveClass(ObjectStreamClass described) throws IOException, ClassNotFoundException {
            try {
                return Class.forName(
                        described.getName(), false, Thread.currentThread().getContextClassLoader());
            } catch (ClassNotFoundException e) {
                return super.resolveClass(described);
            }
        }
    }
}
