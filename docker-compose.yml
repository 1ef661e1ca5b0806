# Three controllers and three brokers:  docker compose up --build --wait
# The console is then at http://127.0.0.1:7402, as each broker says in its log. See docs/deployment.md.

name: skidway

# Any setting can be added here, such as SKIDWAY_LOG_RETENTION_HOURS: 24.
x-environment: &environment
  SKIDWAY_CONTROLLERS: 101@controller-1:7401,102@controller-2:7401,103@controller-3:7401
  # The ports are published to this machine alone.
  SKIDWAY_CONSOLE_RECORDS_WITHOUT_LOGIN: "true"

x-node: &node
  image: ${NODE_IMAGE:-skidway:local}
  pull_policy: never
  # A node that crashes comes back. One that you stop or kill with docker stays down.
  restart: unless-stopped
  stop_grace_period: 60s
  ulimits:
    nofile: ${OPEN_FILES:-16384}
  healthcheck:
    test: [CMD, skidway, probe]
    interval: 3s
    timeout: 5s
    retries: 3
    start_period: 5m
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-broker: &broker
  <<: *node
  # This is for stopping, which goes in reverse: a broker needs the controllers to hand its partitions over.
  depends_on: [controller-1, controller-2, controller-3]

services:
  controller-1:
    <<: *node
    # All six run this one image. An argument that the environment does not set keeps the Dockerfile's default.
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args: [BUILDER_IMAGE, RUNTIME_IMAGE]
    environment:
      <<: *environment
      SKIDWAY_NODE_ID: 101
      SKIDWAY_ROLES: controller
    volumes: ["controller-1:/var/lib/skidway"]

  controller-2:
    <<: *node
    environment:
      <<: *environment
      SKIDWAY_NODE_ID: 102
      SKIDWAY_ROLES: controller
    volumes: ["controller-2:/var/lib/skidway"]

  controller-3:
    <<: *node
    environment:
      <<: *environment
      SKIDWAY_NODE_ID: 103
      SKIDWAY_ROLES: controller
    volumes: ["controller-3:/var/lib/skidway"]

  # Brokers advertise their ports on the host. A client in another container cannot reach those, and goes through the
  # broker that it was given, which forwards. Kafka's clients must reach each broker themselves, so they get two
  # listeners: 127.0.0.1:9092 to 9094 from the host, and broker-N:19092 from containers.
  broker-1:
    <<: *broker
    environment:
      <<: *environment
      SKIDWAY_NODE_ID: 1
      SKIDWAY_ROLES: broker
      SKIDWAY_ADVERTISE: 127.0.0.1:${BROKER_1_PORT:-7400}
      SKIDWAY_CLUSTER_ADVERTISE: broker-1:7401
      SKIDWAY_CONSOLE_URL: http://127.0.0.1:${BROKER_1_HTTP_PORT:-7402}
      SKIDWAY_KAFKA_LISTEN: host=0.0.0.0:9092,docker=0.0.0.0:19092
      SKIDWAY_KAFKA_ADVERTISE: host=127.0.0.1:${BROKER_1_KAFKA_PORT:-9092},docker=broker-1:19092
    ports:
      - 127.0.0.1:${BROKER_1_PORT:-7400}:7400
      - 127.0.0.1:${BROKER_1_HTTP_PORT:-7402}:7402
      - 127.0.0.1:${BROKER_1_KAFKA_PORT:-9092}:9092
    volumes: ["broker-1:/var/lib/skidway"]

  broker-2:
    <<: *broker
    environment:
      <<: *environment
      SKIDWAY_NODE_ID: 2
      SKIDWAY_ROLES: broker
      SKIDWAY_ADVERTISE: 127.0.0.1:${BROKER_2_PORT:-7410}
      SKIDWAY_CLUSTER_ADVERTISE: broker-2:7401
      SKIDWAY_CONSOLE_URL: http://127.0.0.1:${BROKER_2_HTTP_PORT:-7412}
      SKIDWAY_KAFKA_LISTEN: host=0.0.0.0:9092,docker=0.0.0.0:19092
      SKIDWAY_KAFKA_ADVERTISE: host=127.0.0.1:${BROKER_2_KAFKA_PORT:-9093},docker=broker-2:19092
    ports:
      - 127.0.0.1:${BROKER_2_PORT:-7410}:7400
      - 127.0.0.1:${BROKER_2_HTTP_PORT:-7412}:7402
      - 127.0.0.1:${BROKER_2_KAFKA_PORT:-9093}:9092
    volumes: ["broker-2:/var/lib/skidway"]

  broker-3:
    <<: *broker
    environment:
      <<: *environment
      SKIDWAY_NODE_ID: 3
      SKIDWAY_ROLES: broker
      SKIDWAY_ADVERTISE: 127.0.0.1:${BROKER_3_PORT:-7420}
      SKIDWAY_CLUSTER_ADVERTISE: broker-3:7401
      SKIDWAY_CONSOLE_URL: http://127.0.0.1:${BROKER_3_HTTP_PORT:-7422}
      SKIDWAY_KAFKA_LISTEN: host=0.0.0.0:9092,docker=0.0.0.0:19092
      SKIDWAY_KAFKA_ADVERTISE: host=127.0.0.1:${BROKER_3_KAFKA_PORT:-9094},docker=broker-3:19092
    ports:
      - 127.0.0.1:${BROKER_3_PORT:-7420}:7400
      - 127.0.0.1:${BROKER_3_HTTP_PORT:-7422}:7402
      - 127.0.0.1:${BROKER_3_KAFKA_PORT:-9094}:9092
    volumes: ["broker-3:/var/lib/skidway"]

volumes:
  controller-1:
  controller-2:
  controller-3:
  broker-1:
  broker-2:
  broker-3:
