#!/bin/sh
# Makes an authority for one Dask cluster, and a certificate for each of its three roles.
# Run again on the same folder, it renews the three under the same authority.
set -eu

if [ $# -lt 1 ] || [ $# -gt 2 ]; then
    echo "Usage: $0 FOLDER [DAYS]" >&2
    exit 2
fi
days=${2:-365}
umask 077
mkdir -p -- "$1"
cd -- "$1"

new_key() {
    openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$1"
}

if [ ! -e authority.key ]; then
    new_key authority.key
    openssl req -new -x509 -key authority.key -subj "/CN=pipeline cluster authority" -days 3650 \
        -addext "keyUsage=critical,keyCertSign" -out authority.pem
fi

# Dask checks the authority and not the host name. Schedulers and workers both call and answer.
for role in scheduler worker client; do
    uses=serverAuth,clientAuth
    [ $role != client ] || uses=clientAuth
    draft=$(mktemp -d ./draft.XXXXXX)
    trap 'rm -rf "$draft"' EXIT
    printf 'basicConstraints=critical,CA:FALSE\nextendedKeyUsage=%s\n' $uses >"$draft/extensions"
    new_key "$draft/key.pem"
    openssl req -new -key "$draft/key.pem" -subj "/CN=pipeline $role" |
        openssl x509 -req -CA authority.pem -CAkey authority.key -days "$days" \
            -set_serial "0x$(openssl rand -hex 16)" -extfile "$draft/extensions" \
            -out "$draft/cert.pem"
    mkdir -p $role
    cp authority.pem $role/ca.pem
    mv "$draft/key.pem" "$draft/cert.pem" $role/
    rm -r "$draft"
done

echo "Give each machine only its role's folder: scheduler, worker or client, in $PWD."
echo "Whoever has one can run code on the cluster. Keep authority.key off those machines."
