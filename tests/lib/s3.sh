# shellcheck shell=bash
# A SeaweedFS server on loopback with one bucket, a client for it, and a cluster that uses it. Source it after suite.sh.
# shellcheck disable=SC2154 # $scratch, $skidway and $exit_status are suite.sh's.

readonly BUCKET=skidway

# Chooses the ports and the credentials, and gives those to every process that is started from here on.
prepare_s3() {
    need_debian curl curl
    need_debian jq jq
    need_conda weed seaweedfs
    # Below the range from which the system gives out ports, and away from the ones that `skidway dev` picks.
    local port=$((10000 + RANDOM % 1900)) name
    s3_ports=()
    for name in {master,volume,filer,s3}.port{,.grpc}; do
        while port=$((port + 1)) && (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do :; done
        s3_ports+=("-$name=$port")
        [[ $name != s3.port ]] || s3_port=$port
    done
    unset "${!AWS_@}"
    export AWS_ENDPOINT_URL=http://127.0.0.1:$s3_port AWS_REGION=us-east-1 NO_PROXY=127.0.0.1 no_proxy=127.0.0.1
    export AWS_ACCESS_KEY_ID=key-id-$RANDOM$RANDOM AWS_SECRET_ACCESS_KEY=secret-key-$RANDOM$RANDOM
    mkdir "$scratch/s3"
    jq -n '{identities: [{name: "skidway", actions: ["Admin", "Read", "Write", "List"],
        credentials: [{accessKey: env.AWS_ACCESS_KEY_ID, secretKey: env.AWS_SECRET_ACCESS_KEY}]}]}' >"$scratch/s3.json"
    on_exit end_s3
}

start_s3() {
    weed -logtostderr server -dir="$scratch/s3" -ip=127.0.0.1 -ip.bind=127.0.0.1 "${s3_ports[@]}" \
        -master.telemetry=false -master.peers=none -master.volumeSizeLimitMB=1024 \
        -volume.max=64 -volume.preStopSeconds=0 -volume.minFreeSpace=100MiB -filer.localSocket="$scratch/filer.sock" \
        -s3 -s3.config="$scratch/s3.json" -s3.port.iceberg=0 -s3.localSocket="$scratch/s3.sock" \
        </dev/null >>"$scratch/s3.log" 2>&1 &
    s3_pid=$!
    eventually 120 s3_takes_writes
    # While it makes a bucket's first volumes, it can hold the next write up for a quarter of a minute.
    eventually 120 s3_takes_writes
}

s3_takes_writes() {
    kill -0 "$s3_pid" || fail "the S3 server has ended"
    { s3 "$s3_bucket" -I || s3 "$s3_bucket" -X PUT; } &>/dev/null &&
        s3 "$s3_bucket/ready" -X PUT -d ready --max-time 30 &>/dev/null && s3 "$s3_bucket/ready" -X DELETE
}

# Asked politely, it takes half a minute. What it has acknowledged is with the operating system either way.
stop_s3() {
    kill -KILL "$s3_pid"
    wait "$s3_pid" 2>/dev/null || true
    unset s3_pid
}

end_s3() {
    ((exit_status == 0)) || tail -n 20 "$scratch/s3.log"
    [[ ! -v s3_pid ]] || stop_s3
    local flag
    for flag in "${s3_ports[@]}"; do rm -f /tmp/seaweedfs-*-grpc-"${flag#*=}".sock; done
}

# s3 CURL_ARGUMENTS...: a signed request.
s3() {
    curl --silent --show-error --fail --aws-sigv4 "aws:amz:$AWS_REGION:s3" -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' \
        --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" "$@"
}

# Prints KEY SIZE for every object in the bucket.
list_objects() {
    local after='' page
    while :; do
        page=$(s3 "$s3_bucket?marker=${after//\//%2F}") || fail "the bucket cannot be listed"
        awk -v RS='<' -F '>' '$1 == "Key" { key = $2 } $1 == "Size" { print key, $2 }' <<<"$page" >"$scratch/page"
        cat "$scratch/page"
        [[ $page == *'<IsTruncated>true'* ]] || return 0
        after=$(tail -n 1 "$scratch/page" | cut -d ' ' -f 1)
    done
}

# download CONNECTIONS: prints the objects whose keys begin the lines of stdin. Over several connections, they mingle.
download() {
    awk -v bucket="$s3_bucket" '{ print "url = " bucket "/" $1 }' |
        s3 --fail-early --no-progress-meter --parallel --parallel-max "$1" --config -
}

# Starts the server, and a cluster that `instruct` can break.
start_tiered_cluster() {
    need_skidway
    prepare_s3
    s3_bucket=$AWS_ENDPOINT_URL/$BUCKET
    start_s3
    dev_input=$scratch/instructions
    mkfifo "$dev_input"
    exec {instructions}<>"$dev_input"
    start_dev
    "$skidway" cluster config set "remote.storage.url=s3://$BUCKET/tiered" >/dev/null
}

instruct() {
    echo "$*" >&"$instructions"
}

# local_bytes_within BYTES: whether each broker's logs take at most that on its disk.
local_bytes_within() {
    local broker used
    for broker in 1 2 3; do
        used=$(du -sb "$scratch/data/broker-$broker/logs" 2>/dev/null | cut -f 1) && ((used <= $1)) || return 1
    done
}
