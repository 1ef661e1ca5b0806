// Consumer is a member of a consumer group. It prints PARTITION OFFSET VALUE for each record, and commits what it has
// printed.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"google.golang.org/grpc"

	"example/cluster"
	pb "example/skidwayv1"
)

type consumer struct {
	group, topic string
	memberID     string
	// For each partition, the offset after the last record handled. A real application keeps this with its results.
	handled map[uint32]uint64
}

// subscribe is a member for as long as one stream lasts.
func (c *consumer) subscribe(broker *grpc.ClientConn) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stream, err := pb.NewGroupServiceClient(broker).Subscribe(ctx)
	if err != nil {
		return err
	}
	request := &pb.SubscribeRequest{Request: &pb.SubscribeRequest_Join{Join: &pb.Join{
		Group:      c.group,
		Topics:     []string{c.topic},
		ClientName: "go-example",
		// Each response must be handled within the stall timeout, so keep them small.
		MaxRecords: 500,
		// This stream takes the last one's place, and need not wait for it to time out.
		PreviousMemberId: c.memberID,
	}}}
	for {
		// EOF means that the stream has ended, and Recv says why.
		if err := stream.Send(request); err != nil && err != io.EOF {
			return err
		}
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		switch event := response.Event.(type) {
		case *pb.SubscribeResponse_Joined:
			c.memberID = event.Joined.MemberId
		case *pb.SubscribeResponse_Records:
			if err := c.handle(event.Records); err != nil {
				return err
			}
		case *pb.SubscribeResponse_Gap:
			missed := event.Gap.Gap.ToOffset - event.Gap.Gap.FromOffset
			log.Printf("partition %d: %d offsets were deleted", event.Gap.GetPartition(), missed)
		case *pb.SubscribeResponse_Rewind:
			return errors.New(event.Rewind.Cause.GetMessage())
		case *pb.SubscribeResponse_Revoked:
			if !event.Revoked.Lost {
				// Another member takes over from our commit, or the topic has been deleted.
				for _, revoked := range event.Revoked.Partitions {
					delete(c.handled, revoked.GetPartition())
				}
			}
		}
		progress := &pb.Progress{Sequence: response.Sequence, Commit: true}
		request = &pb.SubscribeRequest{Request: &pb.SubscribeRequest_Progress{Progress: progress}}
	}
}

func (c *consumer) handle(records *pb.GroupRecords) error {
	partition := records.GetPartition()
	for _, record := range records.RecordSet.GetRecords() {
		// A record comes again if its commit was lost with a stream.
		if record.GetOffset() < c.handled[partition] {
			continue
		}
		if _, err := fmt.Println(partition, record.GetOffset(), string(record.Value)); err != nil {
			return err
		}
		c.handled[partition] = record.GetOffset() + 1
	}
	return nil
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: consumer HOST:PORT,... TOPIC GROUP")
	}
	brokers, err := cluster.New(os.Args[1])
	if err != nil {
		log.Fatal("error: ", err)
	}
	member := &consumer{topic: os.Args[2], group: os.Args[3], handled: map[uint32]uint64{}}
	log.Fatal("error: ", brokers.Retry(member.subscribe))
}
