# Adds TLS on every listener, and logins with a first administrator:
#
#   docker compose -f docker-compose.yml -f deploy/compose.secure.yml up --build --wait
#   export SKIDWAY_PROFILE=$PWD/deploy/secrets/profile.properties
#   skidway topic create orders
#
# See docs/tls.md.

x-security: &security
  SKIDWAY_TLS_CERTIFICATE_FILE: /etc/skidway/node.crt
  SKIDWAY_TLS_KEY_FILE: /etc/skidway/node.key
  SKIDWAY_TLS_CA_FILE: /etc/skidway/ca.crt
  SKIDWAY_TLS_CLIENT_CERTIFICATES: optional
  SKIDWAY_LOGINS_REQUIRED: "true"

x-secured-broker: &broker
  depends_on:
    secrets: {condition: service_completed_successfully}

x-secured-controller: &controller
  <<: *broker
  environment:
    <<: *security
    SKIDWAY_LOGINS_ADMIN_PASSWORD_FILE: /etc/skidway/admin.password

services:
  # Makes what is missing in the host's directory, renews the nodes' certificates, and ends. It is root so that it can
  # give each file to its owner.
  secrets:
    image: ${NODE_IMAGE:-skidway:local}
    pull_policy: never
    command:
      - prepare-compose
      - --dir=/secrets
      - --volumes=/nodes
      - --node-user=10001
      - --controller=101@controller-1
      - --controller=102@controller-2
      - --controller=103@controller-3
      - --broker=1@broker-1
      - --broker=2@broker-2
      - --broker=3@broker-3
      - --published=127.0.0.1:${BROKER_1_PORT:-7400},127.0.0.1:${BROKER_2_PORT:-7410},127.0.0.1:${BROKER_3_PORT:-7420}
    # For client commands through `docker compose run --rm secrets`.
    environment:
      SKIDWAY_PROFILE: /secrets/profile.properties
    user: "0:0"
    read_only: true
    cap_drop: [ALL]
    cap_add: [CHOWN, DAC_OVERRIDE]
    security_opt: ["no-new-privileges:true"]
    healthcheck: {disable: true}
    volumes:
      - ${SECRETS_DIR:-./deploy/secrets}:/secrets
      - controller-1-secrets:/nodes/101
      - controller-2-secrets:/nodes/102
      - controller-3-secrets:/nodes/103
      - broker-1-secrets:/nodes/1
      - broker-2-secrets:/nodes/2
      - broker-3-secrets:/nodes/3

  controller-1:
    <<: *controller
    volumes: ["controller-1-secrets:/etc/skidway:ro"]

  controller-2:
    <<: *controller
    volumes: ["controller-2-secrets:/etc/skidway:ro"]

  controller-3:
    <<: *controller
    volumes: ["controller-3-secrets:/etc/skidway:ro"]

  broker-1:
    <<: *broker
    environment:
      <<: *security
      SKIDWAY_CONSOLE_URL: https://127.0.0.1:${BROKER_1_HTTP_PORT:-7402}
    volumes: ["broker-1-secrets:/etc/skidway:ro"]

  broker-2:
    <<: *broker
    environment:
      <<: *security
      SKIDWAY_CONSOLE_URL: https://127.0.0.1:${BROKER_2_HTTP_PORT:-7412}
    volumes: ["broker-2-secrets:/etc/skidway:ro"]

  broker-3:
    <<: *broker
    environment:
      <<: *security
      SKIDWAY_CONSOLE_URL: https://127.0.0.1:${BROKER_3_HTTP_PORT:-7422}
    volumes: ["broker-3-secrets:/etc/skidway:ro"]

volumes:
  controller-1-secrets:
  controller-2-secrets:
  controller-3-secrets:
  broker-1-secrets:
  broker-2-secrets:
  broker-3-secrets:
