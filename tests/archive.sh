#!/usr/bin/env bash
# Builds the release archive, unpacks it outside the checkout, and runs a cluster from it.
#
# It packs the binary in SKIDWAY_BIN, or else a fresh release build.
set -euo pipefail
cd "$(dirname "$0")/.."
. tests/lib/suite.sh

get() {
    curl -fsSL --noproxy '*' --max-time 60 "$1"
}

step "Building the archive"
need_debian jq jq
need_debian curl curl
need_skidway
archive=$(SKIDWAY_BIN=$skidway scripts/archive "$scratch/download")
name=$(basename "$archive" .tar.gz)
private_paths=("$PWD/" "$(dirname "$skidway")/" "${CARGO_HOME:-$HOME/.cargo}/registry/src/" "$(rustc --print sysroot)/")
du -h "$archive"

step "Unpacking it"
cd "$scratch/download"
sha256sum --check "$name.tar.gz.sha256"
tar -xf "$archive"
cd "$name"
skidway=$PWD/bin/skidway
[[ $name == "$("$skidway" --version | tr ' ' -)-$(uname -m)"-* ]] || fail "$name lacks the version or the target"

step "What it holds"
for file in LICENSE README.md docker-compose.yml deploy/skidway.service proto/skidway/v1/record.proto \
    completions/{skidway.bash,_skidway,skidway.fish}; do
    [[ -s $file ]] || fail "the archive lacks $file"
done
expect "what deploy/secrets holds" "$(ls -A deploy/secrets)" .gitignore
grep -q '^==== tokio .*: MIT' THIRD-PARTY-LICENSES || fail "the notices lack tokio"
expect "the completion" "$(bash -c '. completions/skidway.bash && complete -p skidway | grep -c _skidway')" 1
while IFS=: read -r page link; do
    [[ -e $(dirname "$page")/${link#](} ]] || fail "$page links to ${link#](}, which the archive lacks"
done < <(grep -oE '\]\([^):#]+[)#]' ./*.md docs/*.md examples/*.md | sed 's/.$//')
while read -r source; do
    [[ -e $source ]] || fail "deploy/Dockerfile copies $source, which the archive lacks"
done < <(awk '$1 == "COPY" && $2 !~ /^--from/ { for (i = 2; i < NF; i++) print $i }' deploy/Dockerfile)
for path in "${private_paths[@]}"; do
    # A short path, such as /src/, occurs by chance.
    ((${#path} < 10)) || ! grep -qaF "$path" "$skidway" || fail "the binary holds the builder's path $path"
done

step "A cluster"
dev_input=$scratch/typed
mkfifo "$dev_input"
exec 3<>"$dev_input"
start_dev
"$skidway" topic create orders
seq 1 1000 | "$skidway" produce orders -z zstd

step "Its leader is killed"
leader=$(leader_of orders)
echo "kill $leader" >&3
eventually 60 grep -q "broker $leader was killed" "$scratch/dev.out"
seq 1001 2000 | "$skidway" produce orders
"$skidway" consume orders -e | cmp - <(seq 1 2000)
echo "start $leader" >&3
eventually 60 grep -q "broker $leader is " "$scratch/dev.out"
"$skidway" cluster health --wait --timeout 2m

step "The console"
address=$(awk '$1 == "broker" && $2 == 1' "$scratch/dev.out" | grep -oE -m 1 'http://[0-9.:]+')
# With the sources out of the way, it can serve only what was compiled in.
mv crates/console/assets "$scratch/assets"
get "$address/" | cmp - "$scratch/assets/index.html"
mapfile -t assets < <(find "$scratch/assets" -type f ! -name index.html ! -name '*.d.ts' -printf '%P\n')
((${#assets[@]} > 0)) || fail "the console has no assets"
for asset in "${assets[@]}"; do
    get "$address/console/assets/$asset" | cmp - "$scratch/assets/$asset"
done

step "Passed"
