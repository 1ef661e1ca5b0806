# Build from the repository's root:  docker build -f deploy/Dockerfile -t skidway:local .

# Needs Rust and a C compiler.
ARG BUILDER_IMAGE=rust:1.95-slim-bookworm
# Needs only the builder's C library and libgcc: nothing in it is run but skidway.
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILDER_IMAGE} AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY proto proto
COPY crates crates
# The target directory goes in the same step, so that the cached layer holds the binary and not a gigabyte besides.
RUN CARGO_PROFILE_RELEASE_STRIP=symbols cargo build --release --locked --bin skidway \
    && mkdir -p /out/data \
    && mv target/release/skidway /out/skidway \
    && rm -rf target

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title="Skidway" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY LICENSE /usr/share/doc/skidway/LICENSE
COPY --from=build /out/skidway /usr/local/bin/skidway
# A new volume takes its owner from this directory.
COPY --from=build --chown=10001:10001 /out/data /var/lib/skidway
USER 10001:10001
# SKIDWAY_BROKERS is for the client commands: the broker in this container, or those of docker-compose.yml.
ENV SKIDWAY_DATA_DIR=/var/lib/skidway \
    SKIDWAY_LISTEN=0.0.0.0:7400 \
    SKIDWAY_CLUSTER_LISTEN=0.0.0.0:7401 \
    SKIDWAY_HTTP_LISTEN=0.0.0.0:7402 \
    SKIDWAY_KAFKA_LISTEN=0.0.0.0:9092 \
    SKIDWAY_BROKERS=127.0.0.1:7400,broker-1:7400,broker-2:7400,broker-3:7400
EXPOSE 7400 7401 7402 9092
HEALTHCHECK --interval=5s --timeout=5s --start-period=5m --retries=3 CMD ["skidway", "probe"]
ENTRYPOINT ["skidway"]
CMD ["serve"]
