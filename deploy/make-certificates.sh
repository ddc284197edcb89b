#!/bin/sh
# Makes ca.crt, tls.crt and tls.key in a new folder. Dask admits only those who hold the key.
# The authority's own key is thrown away, so nobody can sign another certificate.
set -eu
umask 077
mkdir "${1:?usage: make-certificates.sh NEW_FOLDER}"
cd "$1"
new_certificate() {
    openssl req -x509 -days 365 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc "$@"
}
new_certificate -subj /CN=dgxe-authority -keyout ca.key -out ca.crt -addext keyUsage=critical,keyCertSign
new_certificate -subj /CN=dgxe -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key \
    -addext basicConstraints=critical,CA:FALSE
rm ca.key
