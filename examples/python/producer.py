"""Stores each line of stdin exactly once, and prints PARTITION OFFSET VALUE as it is acknowledged."""

import sys

from cluster import Cluster, RefusedError
from skidway.v1 import record_pb2 as pb
from skidway.v1.record_pb2_grpc import RecordServiceStub

# Above the 30 seconds for which a broker waits for an acknowledgement.
TIMEOUT_SECONDS = 35
SEQUENCE_MODULUS = 1 << 31


class Producer:
    """An idempotent producer. It has one request under way at a time, and is for one thread."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster = cluster
        self._topic = topic
        question = pb.ListOffsetsRequest(topic=topic)
        offsets = cluster.retry(lambda channel: RecordServiceStub(channel).ListOffsets(question, TIMEOUT_SECONDS))
        self.partitions = len(offsets.results)
        self._sequences = [0] * self.partitions
        self._identity = cluster.retry(
            lambda channel: RecordServiceStub(channel).InitProducer(pb.InitProducerRequest(), TIMEOUT_SECONDS)
        )

    def send(self, partition: int, records: list[pb.Record]) -> int:
        """Stores the records as one batch, and returns the offset of the first. After an error, make a new producer."""
        sequence = pb.ProducerSequence(
            producer_id=self._identity.producer_id,
            producer_epoch=self._identity.producer_epoch,
            sequence=self._sequences[partition],
        )
        request = pb.ProduceRequest(topic=self._topic, partition=partition, records=records, producer=sequence)
        # Every attempt carries the same sequence. If an earlier one was stored, the answer has its offset.
        reply = self._cluster.retry(lambda channel: RecordServiceStub(channel).Produce(request, TIMEOUT_SECONDS))
        self._sequences[partition] = (sequence.sequence + len(records)) % SEQUENCE_MODULUS
        return reply.results[0].appended.base_offset


def main(brokers: str, topic: str) -> None:
    producer = Producer(Cluster(brokers), topic)
    for number, line in enumerate(sys.stdin.buffer):
        value = line.removesuffix(b"\n").removesuffix(b"\r")
        partition = number % producer.partitions
        offset = producer.send(partition, [pb.Record(value=value)])
        print(partition, offset, value.decode(errors="backslashreplace"), flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: producer.py HOST:PORT,... TOPIC")
    try:
        main(*sys.argv[1:])
    except RefusedError as refusal:
        sys.exit(f"error: {refusal}")
    except KeyboardInterrupt:
        sys.exit(130)
