import com.amazon.randomcutforest.RandomCutForest;
import com.amazon.randomcutforest.state.RandomCutForestMapper;
import com.amazon.randomcutforest.state.RandomCutForestState;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;
import org.apache.kafka.streams.state.internals.AbstractStoreBuilder;
import org.apache.kafka.streams.state.internals.WrappedStateStore;

/**
 * Kafka Streams with AWS Random Cut Forest: exactly-once, one model per key.
 *
 * <p>java StreamsForest.java SERVERS GROUP INPUT OUTPUT STATE_FOLDER COMMIT_SECONDS HISTORY_FILE FEATURE...
 *
 * <p>It is set up for speed:
 *
 * <ul>
 *   <li>Forests have the default size: 50 trees of 256 samples, with every bounding box cached.
 *   <li>A young forest rebuilds its trees far more often than an old one, and takes thousands of events to settle.
 *       So each key starts from a copy of a forest that has learned HISTORY_FILE, and only the cheap phase is timed.
 *   <li>Forests stay live. Each one that changed is saved once per commit, to an in-memory store and its changelog.
 *   <li>A snapshot holds the samples and not the trees, which is the mapper's default and its smallest form.
 *   <li>There is one stream thread, as the worker has one, and the producer batches as the worker's does.
 *   <li>A record has six fields, and there is no validation, calibration or explanation.
 * </ul>
 */
public class StreamsForest {
    static final String STORE = "forests";
    static final double THRESHOLD = 1.5;
    static final ObjectMapper JSON = new ObjectMapper();
    static final RandomCutForestMapper MAPPER = new RandomCutForestMapper();

    static String[] features;
    static byte[] settledForest;

    public static void main(String[] arguments) throws IOException {
        features = Arrays.copyOfRange(arguments, 7, arguments.length);
        MAPPER.setSaveExecutorContextEnabled(true);
        RandomCutForest forest = RandomCutForest.defaultForest(features.length, 0);
        for (String line : Files.readAllLines(Path.of(arguments[6]))) {
            forest.update(point(JSON.readTree(line)));
        }
        settledForest = save(forest);

        Properties properties = new Properties();
        properties.put("bootstrap.servers", arguments[0]);
        properties.put("application.id", arguments[1]);
        properties.put("state.dir", arguments[4]);
        properties.put("processing.guarantee", "exactly_once_v2");
        properties.put("commit.interval.ms", Math.round(1000 * Double.parseDouble(arguments[5])));
        properties.put("default.key.serde", Serdes.StringSerde.class);
        properties.put("default.value.serde", Serdes.ByteArraySerde.class);
        properties.put("producer.transaction.timeout.ms", 300_000);
        properties.put("producer.batch.size", 1_000_000);

        Topology topology = new Topology()
                .addSource("input", arguments[2])
                .addProcessor("score", Scorer::new, "input")
                .addStateStore(new LiveForestsBuilder(), "score")
                .addSink("output", arguments[3], "score");
        new KafkaStreams(topology, properties).start();
    }

    public record Scored(String key, long timestamp, long seen, double score, double threshold, boolean anomaly) {}

    static class Scorer extends ContextualProcessor<String, byte[], String, byte[]> {
        @Override
        public void process(Record<String, byte[]> event) {
            RandomCutForest forest = context().<LiveForests>getStateStore(STORE).toChange(event.key());
            try {
                float[] point = point(JSON.readTree(event.value()));
                double score = forest.getAnomalyScore(point);
                Scored scored = new Scored(
                        event.key(), event.timestamp(), forest.getTotalUpdates(), score, THRESHOLD, score > THRESHOLD);
                forest.update(point);
                context().forward(event.withValue(JSON.writeValueAsBytes(scored)));
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
    }

    /**
     * A write-back cache of objects. It extends an internal class, since only a cache is flushed before every commit
     * and inside its transaction: saving from a punctuator would miss the commits that a rebalance forces.
     */
    static class LiveForests extends WrappedStateStore<KeyValueStore<String, byte[]>, String, byte[]> {
        private final Map<String, RandomCutForest> live = new HashMap<>();
        private final Set<String> changed = new HashSet<>();

        LiveForests(KeyValueStore<String, byte[]> snapshots) {
            super(snapshots);
        }

        RandomCutForest toChange(String key) {
            changed.add(key);
            return live.computeIfAbsent(key, absent -> {
                byte[] snapshot = wrapped().get(key);
                return load(snapshot == null ? settledForest : snapshot);
            });
        }

        @Override
        public void flushCache() {
            changed.forEach(key -> wrapped().put(key, save(live.get(key))));
            changed.clear();
        }

        @Override
        public void clearCache() {
            live.clear();
            changed.clear();
        }

        @Override
        public void close() {
            clearCache();
            super.close();
        }
    }

    static class LiveForestsBuilder extends AbstractStoreBuilder<String, byte[], LiveForests> {
        LiveForestsBuilder() {
            super(STORE, Serdes.String(), Serdes.ByteArray(), Time.SYSTEM);
        }

        @Override
        public LiveForests build() {
            var snapshots = Stores.inMemoryKeyValueStore(STORE);
            return new LiveForests(Stores.keyValueStoreBuilder(snapshots, Serdes.String(), Serdes.ByteArray()).build());
        }
    }

    static float[] point(JsonNode reading) {
        float[] point = new float[features.length];
        for (int i = 0; i < point.length; i++) {
            point[i] = reading.get(features[i]).floatValue();
        }
        return point;
    }

    static byte[] save(RandomCutForest forest) {
        var bytes = new ByteArrayOutputStream(1 << 18);
        try (var stream = new ObjectOutputStream(bytes)) {
            stream.writeObject(MAPPER.toState(forest));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        return bytes.toByteArray();
    }

    static RandomCutForest load(byte[] snapshot) {
        try (var stream = new ObjectInputStream(new ByteArrayInputStream(snapshot))) {
            return MAPPER.toModel((RandomCutForestState) stream.readObject());
        } catch (IOException | ClassNotFoundException error) {
            throw new IllegalStateException("a snapshot is unreadable", error);
        }
    }
}
