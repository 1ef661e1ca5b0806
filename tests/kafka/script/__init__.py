"""The calls that are made to both Apache Kafka and Skidway. Each part builds on the ones before it."""

from . import groups, logs, topics


def play(transcript, now):
    topics.discover(transcript)
    topics.create(transcript)
    topics.configure(transcript)
    logs.produce(transcript, now)
    logs.produce_idempotently(transcript, now)
    logs.fetch(transcript)
    logs.find_offsets(transcript, now)
    logs.trim(transcript)
    groups.commit(transcript)
    groups.rebalance(transcript)
    groups.replace_static_member(transcript)
    groups.delete(transcript)
    topics.delete(transcript)
