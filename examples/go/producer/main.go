// Producer stores each line of stdin exactly once, and prints PARTITION OFFSET VALUE as it is acknowledged.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"

	"example/cluster"
	pb "example/skidwayv1"
)

const (
	// Above the 30 seconds for which a broker waits for an acknowledgement.
	timeout         = 35 * time.Second
	sequenceModulus = 1 << 31
	maxLineBytes    = 64 << 20
)

// producer is idempotent. It has one request under way at a time, and is for one goroutine.
type producer struct {
	brokers   *cluster.Cluster
	topic     string
	identity  *pb.InitProducerResponse
	sequences []uint32
}

func newProducer(brokers *cluster.Cluster, topic string) (*producer, error) {
	p := &producer{brokers: brokers, topic: topic}
	err := p.call(func(ctx context.Context, service pb.RecordServiceClient) error {
		offsets, err := service.ListOffsets(ctx, &pb.ListOffsetsRequest{Topic: topic})
		if err != nil {
			return err
		}
		p.sequences = make([]uint32, len(offsets.Results))
		p.identity, err = service.InitProducer(ctx, &pb.InitProducerRequest{})
		return err
	})
	return p, err
}

// send stores the records as one batch, and returns the offset of the first. After an error, make a new producer.
func (p *producer) send(partition uint32, records ...*pb.Record) (uint64, error) {
	sequence := &pb.ProducerSequence{
		ProducerId:    p.identity.ProducerId,
		ProducerEpoch: p.identity.ProducerEpoch,
		Sequence:      p.sequences[partition],
	}
	request := &pb.ProduceRequest{Topic: p.topic, Partition: &partition, Records: records, Producer: sequence}
	var reply *pb.ProduceResponse
	// Every attempt carries the same sequence. If an earlier one was stored, the answer has its offset.
	err := p.call(func(ctx context.Context, service pb.RecordServiceClient) (err error) {
		reply, err = service.Produce(ctx, request)
		return err
	})
	if err != nil {
		return 0, err
	}
	p.sequences[partition] = (sequence.Sequence + uint32(len(records))) % sequenceModulus
	return reply.Results[0].GetAppended().GetBaseOffset(), nil
}

func (p *producer) call(attempt func(context.Context, pb.RecordServiceClient) error) error {
	return p.brokers.Retry(func(broker *grpc.ClientConn) error {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		return attempt(ctx, pb.NewRecordServiceClient(broker))
	})
}

func run(addresses, topic string) error {
	brokers, err := cluster.New(addresses)
	if err != nil {
		return err
	}
	p, err := newProducer(brokers, topic)
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, maxLineBytes)
	for number := 0; lines.Scan(); number++ {
		partition := uint32(number % len(p.sequences))
		offset, err := p.send(partition, &pb.Record{Value: lines.Bytes()})
		if err != nil {
			return err
		}
		fmt.Println(partition, offset, lines.Text())
	}
	return lines.Err()
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: producer HOST:PORT,... TOPIC")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal("error: ", err)
	}
}
