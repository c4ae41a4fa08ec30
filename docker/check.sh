#!/usr/bin/env bash
# Builds the CPU target with buildah, which needs no engine or registry. Inside the image, as its
# own user, it then analyses a real slide and serves the dashboard. Run it as root.
set -euo pipefail
cd "$(dirname "$0")/.."
slide=$(realpath "${PUBLIC_DATA:-../shared/data}/slides/lung-squamous-20x")
scratch=$(mktemp --directory)
export BUILDAH_ISOLATION=chroot
trap 'pkill -KILL --uid 10001 || true; buildah rm "${container:-}" >/dev/null 2>&1; rm -rf "$scratch"' EXIT

if ! buildah inspect --type image lymphlens-base >/dev/null 2>&1; then
  mmdebstrap --quiet --variant=minbase bookworm "$scratch/base.tar"
  base=$(buildah from scratch)
  buildah add --quiet "$base" "$scratch/base.tar" /
  buildah commit --quiet --rm "$base" lymphlens-base
fi

# The build trusts what this machine trusts, for a network that inspects TLS.
buildah build --quiet --format docker --layers --pull-never --target cpu --tag lymphlens:cpu \
  --build-arg BASE_IMAGE=localhost/lymphlens-base \
  --secret id=authorities,src=/etc/ssl/certs/ca-certificates.crt --file docker/Dockerfile .

container=$(buildah from --pull-never lymphlens:cpu)
install --directory --owner 10001 --group 10001 "$scratch/data" "$scratch/tmp"
cp --recursive "$slide" "$scratch/tmp/slide"
chmod --recursive a+rX "$scratch/tmp/slide"
inside() {
  buildah run --volume "$scratch/data:/data" --volume "$scratch/tmp:/tmp" \
    --env LYMPHLENS_PORT=18501 --env LYMPHLENS_DICOM_PORT=18502 --env LYMPHLENS_METRICS_PORT=18503 \
    "$container" -- "$@"
}

test "$(inside id --user)" = 10001
# Nothing else is open to its user, so a read-only root takes nothing away.
writable=$(inside find / -xdev -writable ! -type l ! -path '/data*' ! -path '/tmp*' ! -path '/dev*' \
  ! -path '/proc*' ! -path /var/tmp ! -path /run/lock -print 2>/dev/null || true)
test -z "$writable"
inside lymphlens analyze /tmp/slide --out /tmp/result | grep 'TIL density'
test -s "$scratch/tmp/result/report.pdf" -a -s "$scratch/tmp/result/dicom/report.dcm"
inside lymphlens selftest
if inside lymphlens health 2>/dev/null; then exit 1; fi

token=$(inside lymphlens users add check --role viewer --machine)
inside tini -s -- lymphlens serve >"$scratch/log" 2>&1 &
server=$!
ask() { curl --silent --fail --noproxy '*' --header "Authorization: Bearer $token" "http://127.0.0.1:18501$1"; }
inside cp --recursive /tmp/slide /data/inbox/
for _ in {1..120}; do ask /api/status | grep --quiet '"analysed":1' && break || sleep 1; done
ask /api/status | grep --quiet '"analysed":1'
ask / | grep --quiet --ignore-case streamlit
ask /assets/viewer.js >/dev/null
inside lymphlens health

started=$SECONDS
pkill -TERM --uid 10001 --exact tini
wait "$server"
echo "SIGTERM stopped it in $((SECONDS - started)) s. Image: $(buildah images --format '{{.Size}}' lymphlens:cpu)."
