import java.util.Map;

/** Writes flat out. Each stream in turn gets a batch's worth, so that batches are full whoever is the bottleneck. */
final class Write implements Job {
    private static final int BATCH_HEADER_BYTES = 61;
    private static final int RECORD_OVERHEAD_BYTES = 10;
    /** The client's default. */
    private static final int LINGER_MS = 5;

    private final Ledger ledger;
    private final int records;
    private final int recordsPerBatch;
    private final Producers producers;

    Write(Ledger ledger, Command command) {
        this.ledger = ledger;
        records = command.number("records");
        int batchBytes = command.number("batch");
        int keyBytes = ledger.keys > 0 ? 8 : 0;
        recordsPerBatch = (batchBytes - BATCH_HEADER_BYTES) / (ledger.recordBytes + keyBytes + RECORD_OVERHEAD_BYTES);
        producers = new Producers(ledger, batchBytes, LINGER_MS);
    }

    @Override
    public Map<String, Number> run() {
        long began = System.nanoTime();
        int stream = 0;
        for (int left = records; left > 0; left -= recordsPerBatch) {
            sendBatch(stream, Math.min(left, recordsPerBatch));
            stream = (stream + 1) % ledger.streams;
        }
        producers.flush();
        return Map.of(
                "seconds", Job.secondsSince(began),
                "bytes", (long) records * ledger.recordBytes,
                "first_write_s", producers.firstWriteSeconds,
                "batch_bytes", producers.metric("batch-size-avg"),
                "retries", producers.metric("record-retry-total"));
    }

    private void sendBatch(int stream, int count) {
        for (int index = 0; index < count; index++) producers.send(stream, Producers.MUST_SUCCEED);
    }

    @Override
    public void close() {
        producers.close();
    }
}
