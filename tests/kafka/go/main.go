// The franz-go client, behind the commands that clients.py describes.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type header struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

type line struct {
	Partition int32    `json:"partition"`
	Offset    int64    `json:"offset"`
	Timestamp *int64   `json:"timestamp"`
	Key       []byte   `json:"key"`
	Value     []byte   `json:"value"`
	Headers   []header `json:"headers"`
}

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

var ackLevels = map[string]kgo.Acks{"0": kgo.NoAck(), "1": kgo.LeaderAck(), "all": kgo.AllISRAcks()}

var balancers = map[string]kgo.GroupBalancer{
	"eager":       kgo.RangeBalancer(),
	"cooperative": kgo.CooperativeStickyBalancer(),
}

var (
	brokers, topic string
	output         sync.Mutex
)

func main() {
	brokers, topic = os.Args[2], os.Args[3]
	switch command, args := os.Args[1], os.Args[4:]; command {
	case "produce":
		produce(args[0], args[1])
	case "read":
		read(args[0])
	case "member":
		member(args[0], args[1], args[2])
	case "transact":
		check(connect(kgo.TransactionalID(topic)).BeginTransaction())
	default:
		log.Fatalf("unknown command %s", command)
	}
}

func produce(codec, acks string) {
	options := []kgo.Opt{kgo.ProducerBatchCompression(codecs[codec]), kgo.RequiredAcks(ackLevels[acks])}
	if acks != "all" {
		options = append(options, kgo.DisableIdempotentWrite())
	}
	client := connect(options...)
	defer client.Close()
	for input := json.NewDecoder(os.Stdin); input.More(); {
		var next line
		check(input.Decode(&next))
		record := &kgo.Record{Topic: topic, Key: next.Key, Value: next.Value}
		if next.Timestamp != nil {
			record.Timestamp = time.UnixMilli(*next.Timestamp)
		}
		for _, each := range next.Headers {
			record.Headers = append(record.Headers, kgo.RecordHeader(each))
		}
		client.Produce(context.Background(), record, func(_ *kgo.Record, err error) { check(err) })
	}
	check(client.Flush(context.Background()))
}

// The client does not tell its position, so this ends at the record with the last offset.
func read(since string) {
	start := kgo.NewOffset().AtStart()
	if since != "start" {
		millis, err := strconv.ParseInt(since, 10, 64)
		check(err)
		start = kgo.NewOffset().AfterMilli(millis)
	}
	client := connect(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: start}}))
	defer client.Close()
	for next, end := int64(0), endOffset(client); next < end; {
		fetches := client.PollFetches(context.Background())
		check(fetches.Err())
		for record := range fetches.RecordsAll() {
			printRecord(record)
			next = record.Offset + 1
		}
	}
}

func endOffset(client *kgo.Client) int64 {
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Timestamp = -1
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{
		{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}},
	}
	response, err := request.RequestWith(context.Background(), client)
	check(err)
	answer := response.Topics[0].Partitions[0]
	check(kerr.ErrorForCode(answer.ErrorCode))
	return answer.Offset
}

func member(group, assignor, instance string) {
	options := []kgo.Opt{
		kgo.ConsumerGroup(group),
		kgo.ConsumeTopics(topic),
		kgo.Balancers(balancers[assignor]),
		kgo.HeartbeatInterval(500 * time.Millisecond),
		kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			announce("assigned", partitions)
		}),
		kgo.OnPartitionsRevoked(func(ctx context.Context, client *kgo.Client, partitions map[string][]int32) {
			// The default callback, which this one replaces, commits too.
			if err := client.CommitUncommittedOffsets(ctx); err != nil {
				log.Print(err)
			}
			announce("revoked", partitions)
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			announce("revoked", partitions)
		}),
	}
	if instance != "" {
		options = append(options, kgo.InstanceID(instance))
	}
	client := connect(options...)
	defer client.CloseAllowingRebalance()

	running, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		_, err := io.Copy(io.Discard, os.Stdin)
		check(err)
	}()
	for running.Err() == nil {
		fetches := client.PollFetches(running)
		fetches.EachError(func(_ string, _ int32, err error) {
			// The client reports a lost session, and then joins again by itself.
			if _, lost := errors.AsType[*kgo.ErrGroupSession](err); lost {
				log.Print(err)
			} else if !errors.Is(err, context.Canceled) {
				log.Fatal(err)
			}
		})
		fetches.EachRecord(printRecord)
		client.AllowRebalance()
	}
	check(client.CommitUncommittedOffsets(context.Background()))
}

func connect(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options,
		kgo.SeedBrokers(strings.Split(brokers, ",")...),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)),
		kgo.MetadataMinAge(250*time.Millisecond),
	)...)
	check(err)
	return client
}

func announce(event string, partitions map[string][]int32) {
	printLine(map[string][]int32{event: append([]int32{}, partitions[topic]...)})
}

func printRecord(record *kgo.Record) {
	timestamp := record.Timestamp.UnixMilli()
	headers := []header{}
	for _, each := range record.Headers {
		headers = append(headers, header(each))
	}
	printLine(line{record.Partition, record.Offset, &timestamp, record.Key, record.Value, headers})
}

func printLine(value any) {
	text, err := json.Marshal(value)
	check(err)
	output.Lock()
	defer output.Unlock()
	fmt.Println(string(text))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
