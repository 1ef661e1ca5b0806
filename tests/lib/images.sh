# shellcheck shell=bash
# A Docker engine with compose, and stand-ins for the Dockerfile's base images made from this machine's own files.

has_engine() {
    docker info >/dev/null 2>&1
}

stop_engine() {
    as_root kill "$(cat "$engine_files.pid")"
    wait "$engine_job"
}

# need_engine DIRECTORY: uses the engine that runs, or starts one for the length of the script, with its log there.
need_engine() {
    has_engine && return
    PATH=$PATH:/usr/sbin:/sbin
    need_debian dockerd docker.io iptables
    # Installing it may have started it.
    has_engine && return
    engine_files=$1/dockerd
    # The containers need only each other's names, so no look-up is passed on to the machine's own name server.
    as_root dockerd --pidfile "$engine_files.pid" --dns 127.0.0.1 >"$engine_files.log" 2>&1 &
    engine_job=$!
    on_exit stop_engine
    (eventually 60 has_engine) || fail "dockerd did not start: $(tail -n 20 "$engine_files.log")"
}

# Sets $compose_command to the engine's plugin, or else to the program of its own.
need_compose() {
    if docker compose version >/dev/null 2>&1; then
        compose_command=(docker compose)
    else
        need_conda docker-compose
        compose_command=(docker-compose)
    fi
}

# A file named in $override is laid over docker-compose.yml.
compose() {
    "${compose_command[@]}" --progress "${progress:-quiet}" -f docker-compose.yml ${override:+-f "$override"} "$@"
}

# choose_ports AFTER: has the compose file publish the first free ports above that one.
choose_ports() {
    local port=$1 name
    for name in BROKER_{1,2,3}_PORT BROKER_{1,2,3}_{HTTP,KAFKA}_PORT PROMETHEUS_PORT; do
        while port=$((port + 1)) && (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do :; done
        export "$name=$port"
    done
}

can_have_image() {
    docker image inspect "$1" >/dev/null 2>&1 || timeout 600 docker pull -q "$1"
}

# new_root DIRECTORY: an empty file system in Debian's layout.
new_root() {
    local name
    mkdir -p "$1"/{etc,tmp,root,usr/local/bin}
    chmod 1777 "$1/tmp"
    for name in bin sbin lib lib64; do
        mkdir -p "$1/usr/$name"
        ln -s "usr/$name" "$1/$name"
    done
}

# add_libraries ROOT PROGRAM: copies the shared libraries that a program needs.
add_libraries() {
    local library
    for library in $(ldd "$2" | grep -o '/[^ ]*'); do
        install -D "$library" "$1$library"
    done
}

# import_root ROOT IMAGE [OPTION...]: the label passes to every image built on it, so all can be found and removed.
import_root() {
    tar -C "$1" --owner 0 --group 0 -c . |
        docker import -c 'ENV PATH=/usr/local/bin:/usr/bin' -c "LABEL stand-in=${2%:*}" "${@:3}" - "$2" >/dev/null
    rm -rf "$1"
}

# runtime_stand_in ROOT IMAGE BINARY: the binary's libraries and nothing else, not even a shell.
runtime_stand_in() {
    new_root "$1"
    add_libraries "$1" "$3"
    import_root "$1" "$2"
}

# prebuilt_stand_in ROOT IMAGE BINARY: a builder whose `cargo` compiles nothing, and delivers that binary instead.
prebuilt_stand_in() {
    local program
    new_root "$1"
    for program in sh cp mkdir mv rm; do
        install "/bin/$program" "$1/usr/bin/$program"
        add_libraries "$1" "/bin/$program"
    done
    install "$3" "$1/root/skidway"
    printf '#!/bin/sh\nmkdir -p target/release && cp /root/skidway target/release/\n' >"$1/usr/local/bin/cargo"
    chmod +x "$1/usr/local/bin/cargo"
    import_root "$1" "$2"
}

# toolchain_stand_in ROOT IMAGE: a real builder, from this Debian machine's Rust and gcc. It carries the crates of
# Cargo.lock, and so needs no network.
toolchain_stand_in() {
    local sysroot
    new_root "$1"
    apt-cache depends --recurse --installed --important gcc libc6-dev dash coreutils | grep '^[a-z0-9]' | sort -u |
        { xargs dpkg -L 2>/dev/null || true; } | grep '^/' | grep -Ev '^/(\.|bin|sbin|lib|lib64)$|^/usr/share/' |
        tar -c --no-recursion --ignore-failed-read -T - 2>/dev/null | tar -x -C "$1" --keep-directory-symlink
    ln -sf gcc "$1/usr/bin/cc"
    sysroot=$(rustc --print sysroot)
    cp -a "$sysroot/bin" "$sysroot/lib" "$1/usr/local/"
    mkdir "$1/.cargo"
    cargo vendor --locked --quiet "$1/vendor" >/dev/null
    printf '[source.crates-io]\nreplace-with = "vendored"\n[source.vendored]\ndirectory = "/vendor"\n' \
        >"$1/.cargo/config.toml"
    import_root "$1" "$2"
}
