"""A member of a consumer group. It prints PARTITION OFFSET VALUE for each record, and commits what it has printed."""

import sys
from queue import SimpleQueue

import grpc

from cluster import Cluster, RefusedError
from skidway.v1 import group_pb2 as pb
from skidway.v1.group_pb2_grpc import GroupServiceStub


class Consumer:
    def __init__(self, group: str, topic: str) -> None:
        # Each response must be handled within the stall timeout, so keep them small.
        self._join = pb.Join(group=group, topics=[topic], client_name="python-example", max_records=500)
        # For each partition, the offset after the last record handled. A real application keeps this with its results.
        self._handled: dict[int, int] = {}

    def subscribe(self, channel: grpc.Channel) -> None:
        """Is a member for as long as one stream lasts."""
        requests: SimpleQueue[pb.SubscribeRequest | None] = SimpleQueue()
        requests.put(pb.SubscribeRequest(join=self._join))
        try:
            for response in GroupServiceStub(channel).Subscribe(iter(requests.get, None)):
                match response.WhichOneof("event"):
                    case "joined":
                        # The next stream then takes this one's place, and need not wait for it to time out.
                        self._join.previous_member_id = response.joined.member_id
                    case "records":
                        self._handle(response.records)
                    case "gap":
                        missed = response.gap.gap.to_offset - response.gap.gap.from_offset
                        print(f"partition {response.gap.partition}: {missed} offsets were deleted", file=sys.stderr)
                    case "rewind":
                        raise RefusedError(response.rewind.cause.message)
                    case "revoked" if not response.revoked.lost:
                        # Another member takes over from our commit, or the topic has been deleted.
                        for revoked in response.revoked.partitions:
                            self._handled.pop(revoked.partition, None)
                requests.put(pb.SubscribeRequest(progress=pb.Progress(sequence=response.sequence, commit=True)))
        finally:
            requests.put(None)

    def _handle(self, records: pb.GroupRecords) -> None:
        for record in records.record_set.records:
            # A record comes again if its commit was lost with a stream.
            if record.offset >= self._handled.get(records.partition, 0):
                print(records.partition, record.offset, record.value.decode(errors="backslashreplace"))
                self._handled[records.partition] = record.offset + 1
        sys.stdout.flush()


def main(brokers: str, topic: str, group: str) -> None:
    Cluster(brokers).retry(Consumer(group, topic).subscribe)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit("usage: consumer.py HOST:PORT,... TOPIC GROUP")
    try:
        main(*sys.argv[1:])
    except RefusedError as refusal:
        sys.exit(f"error: {refusal}")
    except KeyboardInterrupt:
        sys.exit(130)
