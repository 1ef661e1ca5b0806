# Adds an S3 server, SeaweedFS, and makes it the cluster's object store:
#
#   docker compose -f docker-compose.yml -f deploy/compose.s3.yml up --build --wait
#   skidway topic create events -c remote.storage.enable=true -c local.retention.bytes=64MiB
#
# It is one copy on one volume, to try tiering with. See docs/tiered-storage.md.

x-credentials: &credentials
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY_ID:-skidway}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_ACCESS_KEY:-skidway-example-secret}

x-url: &url
  SKIDWAY_REMOTE_STORAGE_URL: s3://skidway/tiered

x-tiered-controller: &controller
  environment: *url

x-tiered-broker: &broker
  environment:
    <<: [*url, *credentials]
    AWS_ENDPOINT_URL: http://s3:8333
  depends_on:
    s3: {condition: service_healthy}

services:
  # No port is published: only the brokers reach it.
  s3:
    image: ${S3_IMAGE:-chrislusf/seaweedfs:4.18}
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -volume.preStopSeconds=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    # The server takes these for its one user, and makes the bucket at that user's first write.
    environment: *credentials
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 3s
      start_period: 2m
    volumes: ["s3:/data"]

  controller-1: *controller
  controller-2: *controller
  controller-3: *controller
  broker-1: *broker
  broker-2: *broker
  broker-3: *broker

volumes:
  s3:
