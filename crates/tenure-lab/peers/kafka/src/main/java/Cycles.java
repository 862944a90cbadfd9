/** {@link Rounds} of candidates, each with clients of its own, that take a role and resign it. */
public final class Cycles {
    public static void main(String[] arguments) throws Exception {
        Rounds.run(arguments, (hosts, index, role) -> {
            Candidate candidate = new Candidate(hosts, role, "peer-" + index, 30_000, 5_000);
            return () -> candidate.challenge() && candidate.resign();
        });
    }
}
