// Package cluster is what both programs share: a connection to one broker, which moves to the next after a failure
// that can pass.
package cluster

import (
	"errors"
	"log"
	"math/rand/v2"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	pb "example/skidwayv1"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = 2 * time.Second
)

// Cluster is for one goroutine.
type Cluster struct {
	brokers []*grpc.ClientConn
	current int
}

// New takes HOST:PORT addresses with commas between them. Each is dialled when it is first needed.
func New(addresses string) (*Cluster, error) {
	cluster := &Cluster{}
	for address := range strings.SplitSeq(addresses, ",") {
		broker, err := grpc.NewClient(strings.TrimSpace(address),
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			// A frozen broker keeps its connections open, so only an unanswered ping shows that it is gone.
			grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
			// One record can be larger than gRPC's default of 4 MiB.
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(80<<20)))
		if err != nil {
			return nil, err
		}
		cluster.brokers = append(cluster.brokers, broker)
	}
	return cluster, nil
}

// Retry calls attempt on one broker after another, until it succeeds or is refused for good.
func (c *Cluster) Retry(attempt func(*grpc.ClientConn) error) error {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		started, broker := time.Now(), c.brokers[c.current]
		err := attempt(broker)
		failure, isStatus := status.FromError(err)
		if err == nil || !isStatus {
			return err
		}
		if !isRetriable(failure) {
			return errors.New(failure.Message())
		}
		log.Printf("%s: %s; trying again", broker.Target(), failure.Message())
		// A stream that has lasted ends in a new outage, which begins with short pauses.
		if time.Since(started) > longestPause {
			pause = firstPause
		}
		time.Sleep(pause/2 + rand.N(pause/2))
		c.current = (c.current + 1) % len(c.brokers)
		c.brokers[c.current].ResetConnectBackoff()
	}
}

func isRetriable(failure *status.Status) bool {
	for _, detail := range failure.Details() {
		if cause, ok := detail.(*pb.Error); ok {
			return cause.Retriable
		}
	}
	// No broker wrote this status, so it comes from the connection.
	return true
}
