# shellcheck shell=bash
# Prometheus for the suites. Source it after suite.sh and images.sh.

# Debian's package is only unpacked, under target/, since installing it would start a service.
need_prometheus() {
    local prefix=$PWD/target/tools/prometheus
    need_debian curl curl
    need_debian jq jq
    command -v prometheus >/dev/null && command -v promtool >/dev/null && return
    if [[ ! -x $prefix/usr/bin/promtool ]]; then
        command -v apt-get >/dev/null || fail "install prometheus and promtool, and run this again"
        as_root apt-get update -qq
        mkdir -p "$prefix"
        # Later Debians have promtool in a package of its own.
        (cd "${scratch:?}" && apt-cache pkgnames prom | grep -Ex 'prometheus|promtool' | xargs apt-get download -qq)
        printf '%s\n' "$scratch"/prom*.deb | xargs -I '{}' dpkg --extract '{}' "$prefix"
    fi
    PATH=$PATH:$prefix/usr/bin
}

# prometheus_stand_in ROOT IMAGE: this machine's Prometheus, which starts as the official image's does.
prometheus_stand_in() {
    new_root "$1"
    install "$(command -v prometheus)" "$1/usr/local/bin"
    add_libraries "$1" "$(command -v prometheus)"
    import_root "$1" "$2" -c 'ENTRYPOINT ["prometheus"]'
}

# ask_prometheus PATH [CURL_OPTION...]: calls the API of the one at $prometheus.
ask_prometheus() {
    curl -fsS --noproxy '*' "http://${prometheus:?}/api/v1/$1" "${@:2}"
}

# has_series QUERY
has_series() {
    ask_prometheus query --data-urlencode "query=$1" 2>/dev/null | grep -q '"metric"'
}
